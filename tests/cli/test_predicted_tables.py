"""The tables that `decisions predict` writes."""

import csv
import datetime
import gzip
import json
import re
from decimal import Decimal
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook, load_workbook
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from decision_cli.main import main
from decision_lab.tables.writers import workbook
from tests.client.scripted import reply
from tests.evaluation.support import echoing

ADDED = ["answer", "probability", "needs_review", "actionable", "error"]
ANSWER = ["a", 0.75, False, False, None]
ALWAYS_A = reply({"answers": {"decision": {"probabilities": {"a": 1, "b": 0}}}})
AWKWARD = Path(__file__).with_name("awkward")
DAY = datetime.datetime(2024, 2, 1)


@pytest.fixture
def predict(sagemaker_stand_in, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    sagemaker_stand_in.play(echoing())

    def run(source, out, content=None, options="ab", status=0, flags=()):
        if content:
            Path(source).write_bytes(content.encode() if isinstance(content, str) else content)
        ask = ["--question=Which?", *(f"--option={option}" for option in options)]
        target = f"--url={sagemaker_stand_in.url}"
        assert main(["predict", source, target, f"--out={out}", *ask, *flags]) == status
        return Path(out)

    return run


def text_of(path):
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    return path.read_bytes().decode("utf-8-sig")


def values(path):
    return [list(row) for row in load_workbook(path).active.values]


def test_a_csv_comes_back_as_it_was(predict):
    rows = [
        "Export",
        "id;Text;note",
        '007; a é ;"x\ny"',
        "",
        "12345678901234567890;b;=A1",
        "1,50;a",
    ]
    assert text_of(predict("in.csv", "out.csv", "\r\n".join(rows).encode("utf-16"))) == (
        "Export\r\nid;Text;note;answer;probability;needs_review;actionable;error\r\n"
        '007; a é ;"x\ny";a;0,75;FALSE;FALSE;\r\n\r\n'
        "12345678901234567890;b;=A1;b;0,75;FALSE;FALSE;\r\n1,50;a;;a;0,75;FALSE;FALSE;\r\n"
    )


def test_our_names_give_way_to_the_users(predict):
    header = text_of(predict("in.csv", "out.tsv", "text,Answer,error 2\na,x,y\n")).splitlines()[0]
    assert header.split("\t") == ["text", "Answer", "error 2", *(f"{n}_3" for n in ADDED)]


@pytest.mark.parametrize(
    ("option", "at_risk"),
    [
        *((name, True) for name in ("+A1", "@x", "007", "1-2", "1e5", "Mar-1", "50%", "#N/A")),
        *((name, False) for name in ("7", "-1", "1star", "may", "c++")),
    ],
)
def test_an_answer_stays_text(predict, option, at_risk):
    content, options = f"text\n{option} it is\n", [option, "b"]
    row = text_of(predict("in.csv", "out.csv", content, options)).splitlines()[1]
    assert row.split(",")[1] == "'" * at_risk + option
    predict("in.csv", "new.xlsx", options=options)
    predict("new.xlsx", "again.xlsx", options=options)
    cells = load_workbook("again.xlsx").active[2]
    assert [(cells[at].value, cells[at].data_type) for at in (1, 6)] == [(option, "s")] * 2


def test_text_from_another_kind_of_file_does_not_become_a_formula(predict):
    record = json.dumps({"text": "a", "note": "=1+1", "n": -5, "id": 2**60, "odd": "\x1b_x0041_"})
    assert f"a,'=1+1,-5,{2**60}," in text_of(predict("in.jsonl", "out.csv", record))
    cells = load_workbook(predict("in.jsonl", "out.xlsx")).active[2]
    assert [(c.value, c.data_type) for c in cells[1:4]] == [
        ("=1+1", "s"),
        (-5, "n"),
        (str(2**60), "s"),
    ]
    assert json.loads(predict("out.xlsx", "back.jsonl").read_text())["odd"] == "\x1b_x0041_"


@pytest.fixture
def book(predict):
    made = Workbook()
    for row in (["Tickets"], ["id", "text", "day", "sum"], ["007", "a", DAY, "=1+2"], [], [8, "a"]):
        made.active.append(row)
    made.active["D2"].font = made.active["E3"].font = made.active["Z3"].font = Font(bold=True)
    made.create_sheet("Notes")["A1"] = "=Sheet!A3"
    return made


def test_a_workbook_keeps_its_formulas_styles_and_other_sheets(predict, book):
    book.active.auto_filter.ref = "A2:D5"
    book.save("in.xlsx")
    assert [row[:9] for row in values(predict("in.xlsx", "out.xlsx"))] == [
        ["Tickets", *[None] * 8],
        ["id", "text", "day", "sum", *ADDED],
        ["007", "a", DAY, "=1+2", *ANSWER],
        [None] * 9,
        [8, "a", None, None, *ANSWER],
    ]
    sheet = load_workbook("out.xlsx").active
    assert (sheet["I2"].font.b, sheet["Z3"].font.b, sheet.auto_filter.ref) == (True, True, "A2:I5")
    with ZipFile("in.xlsx") as old, ZipFile("out.xlsx") as new:
        changed = [name for name in old.namelist() if old.read(name) != new.read(name)]
    assert changed == ["xl/worksheets/sheet1.xml"]


def test_an_excel_table_grows_so_that_sorting_keeps_rows_whole(predict, book):
    book.active.add_table(Table(displayName="Tickets", ref="A2:D5"))
    book.save("in.xlsx")
    table = load_workbook(predict("in.xlsx", "out.xlsx")).active.tables["Tickets"]
    assert (table.ref, table.autoFilter.ref, table.column_names[4:]) == ("A2:I5", "A2:I5", ADDED)


def test_cells_beyond_the_header_are_not_overwritten(predict, book):
    book.active["E5"], book.active["F5"] = "a remark", "=A5"
    book.save("in.xlsx")
    assert values(predict("in.xlsx", "out.xlsx"))[4][4:11] == ["a remark", "=A5", *ANSWER]


def test_a_sheet_with_prefixes_and_no_cell_addresses_is_extended(predict):
    predict("in.csv", "plain.xlsx", "text\na\n")
    with ZipFile("plain.xlsx") as old, ZipFile("in.xlsx", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name.endswith("sheet1.xml"):
                content = re.sub(rb"<(/?)(?=\w)", rb"<\1x:", re.sub(rb' r="\w+"', b"", content))
                content = content.replace(b"xmlns=", b"xmlns:x=")
            new.writestr(name, content)
    assert values(predict("in.xlsx", "out.xlsx"))[1] == ["a", *ANSWER, *ANSWER]


@pytest.mark.parametrize("content", ["text\na\nb\na\n", f"text\n{'a' * 32_768}\n"], ids=len)
def test_what_xlsx_cannot_hold_is_refused_before_asking(
    predict, sagemaker_stand_in, monkeypatch, capsys, content
):
    monkeypatch.setattr(workbook, "MAX_ROWS", 3)
    assert not predict("in.csv", "out.xlsx", content, status=2).exists()
    assert "and xlsx holds" in capsys.readouterr().err
    assert not sagemaker_stand_in.bodies


def test_parquet_keeps_its_types(predict):
    columns = {
        "text": pa.array(["a", "b"]).dictionary_encode(),
        "id": pa.array([2**63, None], pa.uint64()),
        "price": [Decimal("1.50"), None],
        "at": pa.array([DAY, None], pa.timestamp("ms", "UTC")),
        "tags": [["x"], []],
    }
    pq.write_table(pa.table(columns), "in.parquet")
    written = pq.read_table(predict("in.parquet", "out.parquet"))
    assert written.select(list(columns)).equals(pq.read_table("in.parquet"))
    assert written["probability"].to_pylist() == [0.75, 0.75]
    first = json.loads(predict("in.parquet", "out.jsonl").read_text().splitlines()[0])
    assert (first["id"], first["price"], first["tags"]) == (2**63, "1.50", ["x"])


def test_json_lines_keep_their_own_fields(predict):
    records = [{"text": "a", "n": 1, "deep": {"k": [None]}}, {"n": 2.5, "text": "a"}]
    out = predict("in.jsonl", "out.jsonl.gz", "\n".join(map(json.dumps, records)))
    added = dict(zip(ADDED, ANSWER, strict=True))
    written = gzip.decompress(out.read_bytes()).decode().splitlines()
    assert written == [json.dumps(record | added) for record in records]
    assert pq.read_table(predict("in.jsonl", "out.parquet"))["n"].to_pylist() == [1, 2.5]


def test_columns_with_no_name_or_the_same_name_are_all_kept(predict):
    record = json.loads(predict("in.csv", "out.jsonl", ",text,x,x\n0,a,01,2\n").read_text())
    assert list(record.items())[:4] == [("column_1", "0"), ("text", "a"), ("x", "01"), ("x_4", "2")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("styles.xlsx", "The login code for ordering the lamp never works"),
        ("strict.xlsx", "The login code for ordering the lamp never works"),
        ("emoji.xlsx", "The login code for ordering the lamp never works 😡"),
        ("underscore.xlsx", "The column Order_x0020_Date is missing after login"),
    ],
)
def test_workbooks_of_other_programs_keep_their_text(predict, sagemaker_stand_in, name, text):
    sagemaker_stand_in.play(ALWAYS_A)
    predict(str(AWKWARD / name), "out.xlsx", flags=["--concurrency=1"])
    assert json.loads(sagemaker_stand_in.bodies[0])["state"] == text
    first = text_of(predict("out.xlsx", "out.csv")).splitlines()[1]
    assert first.startswith(f"1,{text},account,a,1,")


def test_a_byte_order_mark_inside_a_cell_is_kept(predict, sagemaker_stand_in):
    text = "a\n\ufeffb \ufeffc"
    assert f'"{text}",a,' in text_of(predict("in.csv", "out.csv", f'text\n"{text}"\n'))
    assert json.loads(sagemaker_stand_in.bodies[0])["state"] == text


def test_repeated_column_names_can_be_ignored(predict, sagemaker_stand_in):
    sagemaker_stand_in.play(ALWAYS_A)
    flags = ["--other-columns", "--ignore-column=Labels", "--ignore-column=comment"]
    out = predict(str(AWKWARD / "same-column-names.csv"), "out.csv", flags=flags)
    fields = {name for body in sagemaker_stand_in.bodies for name in json.loads(body)["state"]}
    assert fields == {"Summary", "Issue key", "Priority", "Team"}
    header = next(csv.reader(text_of(out).splitlines()))
    assert header[3:7] == ["Labels", "Labels", "Comment", "Comment"]


def test_repeated_column_names_are_numbered_in_a_state(predict, sagemaker_stand_in):
    sagemaker_stand_in.play(ALWAYS_A)
    predict("in.csv", "out.csv", "tag,tag,tag_2,tag\na,b,c,d\n", flags=["--other-columns"])
    state = json.loads(sagemaker_stand_in.bodies[0])["state"]
    assert state == {"tag": "a", "tag_3": "b", "tag_2": "c", "tag_4": "d"}


def test_a_workbook_that_unpacks_to_too_much_is_refused_unread(predict, capsys, book):
    book.save("in.xlsx")
    with (
        ZipFile("in.xlsx", "a", ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/worksheets/sheet9.xml", "w") as sheet,
    ):
        sheet.writelines([b" " * 1_000_000] * 501)
    assert not predict("in.xlsx", "out.csv", status=2).exists()
    assert "in.xlsx holds over 500 MB" in capsys.readouterr().err
