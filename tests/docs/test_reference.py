"""docs/reference/ holds what the generator writes from today's code, and nothing else."""

import pytest

from tools.reference import FOLDER, PAGES


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_current(name):
    assert (FOLDER / name).read_text(encoding="utf-8") == PAGES[name](), "run `make reference`"


def test_nothing_is_written_there_by_hand():
    assert sorted(file.name for file in FOLDER.iterdir()) == sorted(PAGES)


@pytest.mark.parametrize("name", ["flags.md", "props.md", "settings.md"])
def test_every_row_has_a_description(name):
    assert [row for row in PAGES[name]().splitlines() if row.endswith("|  |")] == []


def test_the_flags_do_not_depend_on_the_terminal_or_the_home_folder(monkeypatch, tmp_path):
    usual = PAGES["flags.md"]()
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert PAGES["flags.md"]() == usual
