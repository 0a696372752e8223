import json

import pytest

from decision_client import Choice, Score, YesNo
from decision_client.questions import request_body
from decision_lab.cases.reading import sample
from decision_lab.errors import BadInputError
from tests.evaluation.reading import reader, workbook

ROWS = [('Où est "it", €5?', "shipping"), ("Charged\ntwice", "billing"), ("Late", "shipping")]
CLEAN = 'text,label\n"Où est ""it"", €5?",shipping\n"Charged\ntwice",billing\nLate,shipping\n'
SEMICOLONS = CLEAN.replace(",label", ";label").replace(",sh", ";sh").replace(",bi", ";bi")
OPTIONS = [{"id": "a", "description": "A"}, {"id": "b", "description": "B"}]
SEMIF = {"id": "x", "state": "s", "question": "Which?", "options": OPTIONS, "expected": "b"}


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        "sep=;\n" + SEMICOLONS,
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Tickets, March\n\n" + CLEAN.replace("Late", "\n,\n  \nLate") + "\n\n",
        '"Labelled" tickets\n' + CLEAN,
        CLEAN.replace("text,label", " Text , LABEL\xa0"),
        CLEAN.replace("Late,shipping", " Late , Shipping "),
        CLEAN.replace('",sh', '" , sh').replace('",bi', '" , bi'),
        CLEAN.replace("Late,shipping", "Late,\uff53hipping."),
        CLEAN.replace("Late", "text,label\nLate"),
        CLEAN.replace("ing\n", "ing,,\n"),
        workbook(Notes=[["hello"]], Data=[["Title"], [], ["Text ", "Label"], *ROWS]),
    ],
)
def test_a_table_as_people_save_it(read, content):
    cases, question = read(content), Choice("Which?", ["billing", "shipping"])
    assert [(case.request, case.labels[0].expected) for case in cases] == [
        (request_body(text, {"decision": question}), label) for text, label in ROWS
    ]


def test_a_tsv_without_quoting_keeps_its_quotes(read):
    cases = read('text\tlabel\n"Never" again\ta\n"open\tb\nshut\ta\n')
    assert [case.state for case in cases] == ['"Never" again', '"open', "shut"]


@pytest.mark.parametrize(
    ("asked", "labels", "question", "expected"),
    [
        ("--yes-no", [True, "No"], YesNo("Which?"), ["true", "false"]),
        ("--level 2 --level 1", [1, 2.0], Score("Which?", ["2", "1"]), ["1", "0"]),
        (
            "--option z=Zed --option a",
            ["A", "z"],
            Choice("Which?", {"z": "Zed", "a": None}),
            ["a", "z"],
        ),
    ],
)
def test_other_questions(read, asked, labels, question, expected):
    cases = read(
        workbook(Data=[["text", "label"], *(["t", label] for label in labels)]), flags=asked
    )
    assert json.dumps(cases[0].request) == json.dumps(request_body("t", {"decision": question}))
    assert [case.labels[0].expected for case in cases] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("body;team\nx;y\n", "no header with the columns 'text' and 'label'.*'body', 'team'"),
        ("text,label,Label\nx,y,z\n", "row 1: two columns are called 'label'"),
        (CLEAN + "Well, no,billing\n", "row 5: it has 3 cells, and the header has 2"),
        (CLEAN + '"Open,billing\nx,billing\n', "row 5: a quoted cell does not end"),
        (CLEAN + "Hello,\n", "row 5: it has no label; add one, or pass --skip-unlabelled"),
        ("text,label\nx,a\n", "needs 2 to 255 options, and this has 1"),
        ("text,label\n", "no labelled case"),
        (b"\xd0\xcf\x11\xe0", "old or encrypted workbook"),
        (b"PK\x03\x04", "cannot be read as an xlsx workbook"),
        (workbook(A=[["text", "label"]], B=[["text", "label"]]), "'A', 'B'; pick one with --sheet"),
    ],
)
def test_an_ambiguous_table_is_refused(read, content, message):
    with pytest.raises(BadInputError, match=message):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        lines(SEMIF, SEMIF),
        lines(SEMIF, SEMIF | {"expected": " B"}).replace("\n", "\r\n\r\n").encode("utf-16"),
        json.dumps([SEMIF, SEMIF], indent=2),
        lines(SEMIF, {"decision": SEMIF | {"expected": "b"}}),
    ],
)
def test_semif_decisions(read, content):
    request = {"decision": {key: value for key, value in SEMIF.items() if key != "expected"}}
    assert [(c.request, c.labels[0].expected) for c in read(content, "a.jsonl")] == [
        (request, "b")
    ] * 2


def test_system_one_cases_send_every_question_and_score_the_labelled(read):
    questions = {
        "angry": {"type": "noul"},
        "level": {"type": "score", "criteria": ["low", "high"]},
        "unknown": {"type": "choice", "criteria": {"a": None}},
    }
    record = {"state": "s", "questions": questions, "expected": {"angry": False, "level": 0}}
    [case] = read(lines(record), "a.jsonl")
    assert case.request == {"state": "s", "questions": questions}
    assert {label.key: label.expected for label in case.labels} == {"angry": "false", "level": "0"}


@pytest.mark.parametrize(
    ("kind", "criteria", "label", "descriptions", "expected"),
    [
        ("noul", {"false": "Not so", "true": "So"}, "yes", ["true: So", "false: Not so"], "true"),
        ("noul", None, "no", [f"{s}: The proposition is {s}." for s in ("true", "false")], "false"),
        ("choice", {"a": "Ay", "b": None}, "b", ["a: Ay", "b: b"], "b"),
        ("score", ["low", "high"], 0, ["0: low", "1: high"], "0"),
    ],
)
def test_jevbench_tasks(read, kind, criteria, label, descriptions, expected):
    question = {"type": kind, "instructions": "Is it?", "criteria": criteria}
    task = {"id": "t", "group": "g", "state": {"k": 1}, "question": question, "expected": label}
    [case] = read(lines(task | {"labels": ["b", "a"]}), "a.jsonl")
    options = [{"id": text.split(":")[0], "description": text} for text in descriptions]
    assert case.request == {
        "decision": {"id": "t", "state": {"k": 1}, "question": "Is it?", "options": options}
    }
    [other] = read(lines(task), "a.jsonl", "--jevbench-as system-one")
    assert other.request == {"state": {"k": 1}, "questions": {"decision": question}}
    assert (case.group, case.labels[0].expected, other.labels[0].expected) == ("g", *[expected] * 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"state": ', "it is not valid JSON"),
        ('{"a": 1, "a": 2}', "the key 'a' stands twice"),
        ("7", "it is not a JSON object"),
        (lines({"text": "t"}), "it has no \"state\", only 'text'"),
        (lines(SEMIF | {"expected": 1}), "the label '1' is none of the options: 'a', 'b'"),
        (lines(SEMIF | {"expected": None}), 'it has no "expected" answer'),
        (lines(SEMIF | {"options": OPTIONS * 2}), "the option 'a' stands twice"),
        (lines({"state": "s", "questions": {}, "expected": {"q": 1}}), "not among the questions"),
    ],
)
def test_a_bad_line_is_named(read, line, message):
    with pytest.raises(BadInputError, match=f"a.jsonl, line 3: .*{message}"):
        read(lines(SEMIF) + "\n" + line, "a.jsonl")


def test_a_sample_spans_a_sorted_file_and_grows(read):
    cases = read("text,label\n" + "".join(f"t{n},{'ab'[n // 50]}\n" for n in range(100)))
    assert {case.labels[0].expected for case in sample(cases, 10)} == {"a", "b"}
    assert {case.id for case in sample(cases, 10)} < {case.id for case in sample(cases, 20)}
