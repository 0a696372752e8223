import csv
import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from decision_lab.errors import BadInputError
from decision_lab.files import encodings
from decision_lab.files.io import read_text
from decision_lab.tables.header import Wanted
from decision_lab.tables.opening import open_table
from tests.evaluation.reading import save, workbook

CELLS = st.text('ab ,;"\n\r\té', max_size=6)


def rows_of(data):
    with open_table("file", Wanted(["text"]), stream=io.BytesIO(data)) as table:
        return [list(row.cells) for row in table.rows()]


@given(st.lists(st.lists(CELLS, min_size=2, max_size=2), max_size=4), st.sampled_from(",;"))
def test_every_cell_comes_back_as_the_csv_module_wrote_it(rows, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([["id", "text"], *rows])
    assert rows_of(text.getvalue().encode()) == rows


@pytest.mark.parametrize("line", ["{},text\n", '{{"id": {}, "text": "text"}}\n'])
def test_memory_does_not_grow_with_the_rows(tmp_path, line):
    def peak(count):
        header = "" if '"' in line else "id,text\n"
        file = save(tmp_path / "file", header + "".join(map(line.format, ["1" * 400] * count)))
        tracemalloc.start()
        with open_table(file) as table:
            assert sum(1 for _ in table.rows()) == table.row_count == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(30_000) < 1.2 * peak(10_000)


def test_json_records_keep_their_lines_in_a_long_file():
    data = "".join(json.dumps({"text": "x" * 999}) + "\r\n\r\n" for _ in range(200)).encode()
    with open_table("file", stream=io.BytesIO(data)) as table:
        assert [row.number for row in table.rows()] == list(range(1, 400, 2))


def test_formatting_adds_no_cells_or_rows_to_a_sheet(tmp_path):
    book = workbook(Data=[["text", "n"], [], ["x", 1.5]])
    for place in ("XFD3", "A9999"):
        book["Data"][place].number_format = "0.00"
    with open_table(save(tmp_path / "file", book)) as table:
        assert [(row.number, list(row.cells)) for row in table.rows()] == [(2, []), (3, ["x", 1.5])]


def test_an_accent_far_down_a_file_decides_its_encoding():
    assert rows_of(b"text\n" + b"plain words\n" * 100_000 + b"caf\xe9\n")[-1] == ["café"]


def test_text_that_was_garbled_earlier_is_pointed_out(tmp_path, capsys):
    read_text(save(tmp_path / "file", "ok\ncafé".encode().decode("cp1252")))
    assert "line 2: 'Ã©' looks like a garbled character" in capsys.readouterr().err


def test_without_the_detector_only_western_text_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(encodings, "find_spec", lambda name: None)
    assert read_text(save(tmp_path / "file", "Grüße".encode("cp1252"))) == "Grüße"
    file = save(tmp_path / "file", "包裹还没有到".encode("gbk"))
    with pytest.raises(BadInputError, match="--encoding"):
        read_text(file)
    assert read_text(file, "gbk") == "包裹还没有到"


def test_too_little_text_to_tell_its_encoding_is_refused(tmp_path):
    with pytest.raises(BadInputError, match=r"could be .* or .*; name its encoding with --enc"):
        read_text(save(tmp_path / "file", "Grüße aus Köln".encode("mac-roman")))
