"""Reading a state takes work in proportion to its size. The work is counted, and never timed."""

import json
import sys
import tracemalloc
import unicodedata
from contextlib import suppress
from itertools import groupby
from unittest.mock import patch

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from decision_core.classifier import Field
from decision_lab.tables.names import folded
from decision_runtime.errors import InvalidRequest
from decision_runtime.trained.states import StateReader
from decision_runtime.trained.states import leaves as fields_in

LONE_TEXT = [Field(name=None, kind="text")]
TABLE = [
    Field(name="note", kind="text"),
    Field(name="a.a", kind="number", usual=(0, 9)),
    Field(name="a", kind="category", values=[1, 2]),
]
PARSED = [
    Field(name="day", kind="date", usual=(0, 9), optional=True),
    Field(name="tags", kind="set", values=[1, 2], optional=True),
]
# Accents of four classes, a letter that is made of two, and what goes before them.
LETTERS = "\u0301\u0316\u0334\u0345\u0f73\u0344\uff9e\u1100\u1161\u200d\U0001f600é.,;/-€a1 "

runs = st.tuples(st.text(LETTERS, min_size=1, max_size=3), st.sampled_from([1, 31, 700]))
texts = st.lists(runs, max_size=3).map(lambda each: "".join(text * n for text, n in each))
keys = st.sampled_from(["note", "a", "day", "tags", "Tag s", "", "k" * 5000]) | texts
leaves = texts | st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)


def read_state(fields, state):
    return StateReader(fields).read(state)


def nested(key, depth, value):
    for _ in range(depth):
        value = {key: value}
    return value


def wide(count, value=0):
    return dict.fromkeys(map(str, range(count)), value)


states = st.recursive(
    leaves | st.builds(wide, st.sampled_from([2, 500]), st.sampled_from([0, {}, {"": 0}])),
    lambda inner: (
        st.dictionaries(keys, inner, min_size=1, max_size=3)
        | st.builds(nested, st.sampled_from(["a", "k" * 100]), st.sampled_from([1, 20]), inner)
        | st.lists(inner, max_size=2)
    ),
    max_leaves=4,
)


def swaps_in(call):
    """The most that Python's normalization may make, since it sorts accents by insertion."""
    real, swaps = unicodedata.normalize, 0

    def counting(form, text):
        nonlocal swaps
        apart = "".join(real(form.replace("C", "D"), letter) for letter in text)
        marks = groupby(apart, lambda letter: bool(unicodedata.combining(letter)))
        swaps += sum(len(list(run)) ** 2 // 2 for is_mark, run in marks if is_mark)
        return text

    with patch.object(unicodedata, "normalize", counting):
        call()
    return swaps


def lines_in(call):
    lines, before = 0, sys.gettrace()

    def counting(*_):
        nonlocal lines
        lines += 1
        return counting

    sys.settrace(counting)
    try:
        call()
    finally:
        sys.settrace(before)
    return lines


def bytes_in(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@given(states, st.sampled_from([LONE_TEXT, TABLE, PARSED]))
@example("card" + "\u0301" * 3000 + "\u0316" * 3000, LONE_TEXT)
@example({"a": "\u0f73" * 3000}, TABLE)
@example({"note": "hi", "k" * 6000: wide(400)}, TABLE)
@example({"tags": "a," * 3000, "day": "1 jan " * 10}, PARSED)
@example({"a": {"a": "1," * 31}}, TABLE)
@example(nested("a", 60, wide(500)), TABLE)
@settings(max_examples=150)
def test_each_byte_of_a_state_costs_a_bounded_amount_of_work(state, fields):
    size = len(json.dumps(state, ensure_ascii=False, separators=(",", ":")).encode())

    reader = StateReader(fields)
    # Parsing a date and looking for typos have limits of their own, whatever the size.
    fixed_lines = 15_000 if fields is PARSED else 300

    def read():
        with suppress(InvalidRequest):
            reader.read(state)

    assert swaps_in(read) <= 40 * size
    assert lines_in(read) <= 5 * size + fixed_lines
    assert bytes_in(read) <= 40 * size + 20_000


def test_no_character_escapes_the_bound_in_a_state_or_a_name():
    marks = [
        letter
        for letter in map(chr, range(sys.maxunicode + 1))
        if unicodedata.combining(unicodedata.normalize("NFKD", letter)[0])
    ]
    assert len(marks) > 900
    text = "".join(marks) + "".join(f" {letter * 200}" for letter in "\uff9e\uff9f\u0f73\u0345")
    assert swaps_in(lambda: read_state(LONE_TEXT, text)) <= 40 * len(text)
    assert swaps_in(lambda: folded(text)) <= 80 * len(text)


@given(st.lists(st.text(max_size=30) | st.text(LETTERS, max_size=30), max_size=20).map(" ".join))
@example("Vie\u0323\u0302t " * 500 + "=" * 64 + "\u0338" + "\U0001f600\ufe0f" * 100)
@example("\u1112\u1161\u11ab" * 100 + "か\u3099" * 100 + "\u0b95\u0bc6\u0bbe" * 100)
def test_ordinary_text_is_composed_as_unicode_says(text):
    expected = unicodedata.normalize("NFC", text) if text.strip() else ""
    assert read_state(LONE_TEXT, text).texts == [expected]


@pytest.mark.parametrize(
    ("state", "text"),
    [
        ({"order": {"note": "inner"}, "x": 1}, "inner"),
        ({"order": {"note": "first"}, "order.note": "last", "x": 1}, "last"),
        ({"order.note": "first", "order": {"note": "last"}, "x": 1}, "last"),
        ({"": {"order": {"note": "inner"}}, "x": 1}, "inner"),
        ({"order.note": "own", "order.notes": "longer", "order": {"note": {"": "in"}}}, "own"),
        ({"k" * 99: {"empty": {}, "any": "lone"}}, "lone"),
    ],
)
def test_a_field_is_found_by_its_dotted_name_as_in_training(state, text):
    assert read_state([Field(name="order.note", kind="text")], state).texts == [text]
    assert dict(fields_in(state)).get("order.note", "lone") == text


def test_two_fields_below_a_long_key_are_not_a_lone_text():
    with pytest.raises(InvalidRequest, match="fields that the model knows: note"):
        read_state(TABLE[:1], {"k" * 99: {"one": "a", "two": "b"}})
