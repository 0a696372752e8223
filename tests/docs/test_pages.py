"""The manual stays short, its links lead somewhere, and its commands have real flags."""

import re
import shlex

import pytest

from decision_cli.main import build_parser
from tests.client.manual import ROOT

MAX_WORDS = 30_000
GENERATED = sorted(ROOT.glob("docs/reference/*.md"))
WRITTEN = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/**/*.md")) - set(GENERATED))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def broken_links(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_the_manual_is_within_its_limit_of_words():
    words = {page.name: len(page.read_text(encoding="utf-8").split()) for page in WRITTEN}
    assert sum(words.values()) <= MAX_WORDS, words


def test_every_relative_link_and_anchor_resolves():
    pages = [*WRITTEN, *GENERATED, ROOT / "CHANGELOG.md"]
    assert [f"{page.name}: {link}" for page in pages for link in broken_links(page)] == []


def test_a_missing_page_or_heading_is_found(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# What's `new`?\n[a](#whats-new) [b](a.md#old) [c](b.md) [d](#note)\n```sh\n# note\n```\n"
    )
    assert list(broken_links(page)) == ["a.md#old", "b.md", "#note"]


def test_the_readme_links_to_every_page():
    readme, *pages = WRITTEN + GENERATED
    assert set(pages) - {ROOT / link for link in links(readme)} == set()


def test_the_pages_that_the_code_names_exist():
    folders = ("[a-z]*/decision_*", "examples", "stacks", "tools")
    files = [ROOT / "app.py", *(file for each in folders for file in ROOT.glob(f"{each}/**/*.py"))]
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    named = set(re.findall(r"(?<!/)docs/[\w/-]+\.md", text))
    assert named
    assert [page for page in named if not (ROOT / page).is_file()] == []


def commands():
    for page in WRITTEN:
        for language, code in CODE_BLOCK.findall(page.read_text(encoding="utf-8")):
            if language == "sh":
                yield from re.findall(r"^(?:\S*/)?decisions (.*)", code.replace("\\\n", ""), re.M)


@pytest.mark.parametrize("command", sorted(set(commands())))
def test_a_command_in_the_manual_parses(command):
    words = shlex.split(command, comments=True)
    assert build_parser().parse_args(words).command == words[0]
