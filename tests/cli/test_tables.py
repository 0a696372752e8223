import csv
import datetime
import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from decision_lab.errors import BadInputError
from decision_lab.files.io import read_text
from decision_lab.tables.header import Wanted
from decision_lab.tables.opening import open_table
from tests.evaluation.reading import save, workbook

RECORDS = [{"text": "a"}, {"text": "b"}]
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


def test_text_that_was_garbled_earlier_is_pointed_out(tmp_path, caplog):
    read_text(save(tmp_path / "file", "ok\ncafé".encode().decode("cp1252")))
    assert "line 2: 'Ã©' looks like a garbled character" in caplog.text


@pytest.mark.parametrize(
    ("text", "encoding", "shown"),
    [
        ("Grüße aus Köln", "cp1252", "Windows-1252, as in 'Grüße', 'Köln'"),
        ("包裹还没有到", "gbk", "GB18030, as in '包裹还没有到'"),
    ],
)
def test_a_detected_encoding_is_named_with_a_few_words(tmp_path, caplog, text, encoding, shown):
    assert read_text(save(tmp_path / "file", text.encode(encoding))) == text
    assert f"read as {shown}. If that is wrong, pass --encoding" in caplog.text


@pytest.mark.parametrize("english", ["", "my parcel is late\n" * 50])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in ("Café €5", "£20", "size 10½", "Ørsted")),
        ("Привет мир", "cp1251"),
        ("Zażółć gęślą", "cp1250"),
        ("包裹还没有送到", "gbk"),
    ],
)
def test_one_short_line_is_read_alone_or_among_english_ones(tmp_path, english, text, encoding):
    assert read_text(save(tmp_path / "file", (english + text).encode(encoding))) == english + text


def test_a_misread_is_shown_and_a_named_encoding_mends_it(tmp_path, caplog):
    file = save(tmp_path / "file", "Grüße aus Köln".encode("mac-roman"))
    misread = read_text(file).split()
    assert f"as in {misread[0]!r}, {misread[2]!r}. If that is wrong" in caplog.text
    assert read_text(file, "mac-roman") == "Grüße aus Köln"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_overrules_the_named_encoding(tmp_path, encoding):
    assert read_text(save(tmp_path / "file", "Grüße".encode(encoding)), "cp1251") == "Grüße"


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (json.dumps(RECORDS), [1, 1]),
        (json.dumps(RECORDS, indent=2), [2, 5]),
        ("\n" + "\n".join(json.dumps(record, indent=2) for record in RECORDS), [2, 5]),
    ],
    ids=["array", "indented array", "indented objects"],
)
def test_json_that_is_not_json_lines_keeps_its_lines(text, lines):
    with open_table("file", stream=io.BytesIO(text.encode())) as table:
        assert [(row.number, row.record) for row in table.rows()] == [
            *zip(lines, RECORDS, strict=True)
        ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'[{"text": "a"},\n{"text": "b"},\n', "line 1: the array that starts here does not end"),
        (b'{"text": "a"}\n{"text": "b\n{"text": "c"}\n', "line 2: it is not valid JSON"),
        (b'id,text\n1,a\n2,"Never" again\n', "row 3: a quoted cell does not end"),
        (b'id,text\n1,"a\nb"\n2, "open\n3,c\n', "row 3: a quoted cell does not end"),
        (b"id,text\n1,a\x00\n", "line 2 has a NUL"),
    ],
)
def test_a_damaged_file_is_refused_with_its_row(data, message):
    with pytest.raises(BadInputError, match=message):
        rows_of(data)


def test_spaces_may_surround_a_quoted_cell():
    [cells] = rows_of(b'id,text,n\n1, "a, ""b"" ,c" , 2\n')
    assert [cell.strip() for cell in cells] == ["1", 'a, "b" ,c', "2"]


def test_a_sheets_cells_keep_their_places_and_types(tmp_path):
    day = datetime.datetime(2024, 2, 1)
    book = workbook(Data=[[], [None, "text", "n", "day", "error"], [None, "x", 7, day, "#N/A"]])
    with open_table(save(tmp_path / "file", book), Wanted(["text"])) as table:
        [row] = table.rows()
    assert (row.number, repr(row.cells)) == (3, repr([None, "x", 7, day, "#N/A"]))
