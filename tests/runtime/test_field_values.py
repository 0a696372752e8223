"""How a trained model's fields are inferred from cases, and then read in a request."""

import math
import random
from datetime import date, timedelta

import pytest

from decision_core.classifier import Field
from decision_lab.errors import BadInputError
from decision_lab.training.fields import infer_schema
from decision_runtime.trained.fields import checksum
from decision_runtime.trained.states import StateReader
from decision_runtime.trained.values import amounts_in, dates_in, one_meaning


def shuffled(values):
    return random.Random(0).sample(values := list(values), len(values))


def trained_on(values, stated=None, name="it"):
    schema = infer_schema([{name: value, "n": at % 2} for at, value in enumerate(values)], stated)
    reader = StateReader(schema.fields, schema.left_out, schema.constants)
    return schema, lambda value: reader.read({name: value, "n": 0}).fields[name]


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("99,999.00 €", (99999, "€")),
        ("1.299,00\xa0€", (1299, "€")),
        ("1\u202f299,5 zł", (1299.5, "zł")),
        ("CHF 1'299.00", (1299, "chf")),
        ("₹1,29,900", (129900, "₹")),
        ("1.234.567", (1234567, "")),
        ("19,50", (19.5, "")),
        ("0,125", (0.125, "")),
        ("-$5", (-5, "$")),
        ("R$ -5", (-5, "r$")),
        ("($5.00)", (-5, "$")),
        ("5.00-", (-5, "")),
        ("\u22125", (-5, "")),
        ("+.5", (0.5, "")),
        ("1.5E-3", (0.0015, "")),
        ("12-month", (12, "month")),
        ("14:30", (14.5, "h")),
        ("15 %", (0.15, "")),
        ("\uff11\uff12 kg", (12, "kg")),
        *((text, None) for text in ("SKU 123", "T-48", "1.2.3", "1,2,3", "5-10", "--5", "1e999")),
        *((value, None) for value in ("1,299", "2026-01-02", "n/a", True, [1], 10**400, "9" * 99)),
    ],
)
def test_an_amount_is_read_with_its_sign_and_separators(text, amount):
    assert one_meaning(amounts_in(text), None) == amount


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("2026-05-13", 0),
        ("2026-05-13T18:00:00+09:00", 18),
        ("2026/5/13", 0),
        ("2026年5月13日", 0),
        (1778630400, 0),
        ("13.05.2026 18:00", 18),
        ("5/13/26 6:00 PM", 18),
        ("13/May/26 6:00 PM", 18),
        ("Wed, 13 May 2026 18:00:00 GMT", 18),
        *((text, None) for text in ("03/04/2026", "13 May", "May 2026", "Wed", "31/31/2026", 5)),
    ],
)
def test_a_date_is_read_whole_or_not_at_all(text, hours):
    found = one_meaning(dates_in(text), None)
    days = (date(2026, 5, 13) - date(1970, 1, 1)).days
    assert (found and (found.value - days) * 24) == hours


DAYS = shuffled(date(2026, 1, 1) + timedelta(days) for days in range(150))
CENTS = shuffled(range(100, 300_000, 1237))


@pytest.mark.parametrize(
    ("values", "sent", "read"),
    [
        ([f"{n / 100:,.2f}" for n in CENTS], "1,299", 1299),
        ([f"{n / 100:.2f}".replace(".", ",") for n in CENTS], "1.299", 1299),
        ([f"{n / 100:.2f}".replace(".", ",") for n in CENTS], "19.99", 19.99),
        ([f"{n // 100:,}" for n in CENTS], "1,299", 1299),
        ([f"AED {n / 100}" for n in CENTS], "AED 5", "5.0 aed"),
        ([*CENTS, "05"], 7, 7),
        (["-", 5, 12.5] * 9, "12.50", "12.5"),
        ([int(f"{day:%Y%m%d}") for day in DAYS], 20270105, "2027-01-05 00:00:00"),
        ([f"{day:%Y-%m}" for day in DAYS], "2027-01", "2027-01-01 00:00:00"),
        ([f"{n / 100} €" for n in CENTS], 19.99, 19.99),
        ([f"{day:%d/%m/%Y}" for day in DAYS], "03/04/2026", "2026-04-03 00:00:00"),
        ([f"{day:%m/%d/%Y}" for day in DAYS], "03/04/2026", "2026-03-04 00:00:00"),
        ([str(day) for day in DAYS], "2028-02-29 08:10", "2028-02-29 08:10:00"),
        (["a; b", "a", "b; c", "c", "a; c", "b"] * 9, ["C", "a"], ["a", "c"]),
        ([["a", "b"], ["a"], []] * 9, "['b', 'a']", ["a", "b"]),
        ([["a", "b"], ["a"], []] * 9, [], None),
        (["Paris, TX", "Paris, FR", "Rome, IT"] * 9, "paris,  tx", "paris, tx"),
        (["02134", 10001] * 9, "10001", "10001"),
        (["web", None] * 9, "NULL", None),
        ([*CENTS, *["n/a"] * 99], "N/A", "n/a"),
    ],
)
def test_a_request_is_read_as_training_wrote_its_values(values, sent, read):
    _, reading = trained_on(values)
    assert (reading(sent).shown, reading(sent).problem) == (read, None)
    assert len({len(reading(each).columns) for each in (sent, None, "?", values[0], {})} - {0}) <= 1


@pytest.mark.parametrize(
    ("values", "sent", "problem"),
    [
        ([n / 100 for n in CENTS], "1,299", "can be read in two ways"),
        ([n / 100_000 for n in CENTS], "1,250", "can be read in two ways"),
        ([["a", "b"], ["a"]] * 9, '["\\ud800"]', "unseen"),
        ([n / 100 for n in CENTS], "a lot", "is not a number"),
        ([n / 100 for n in CENTS], None, "is missing"),
        ([f"{n / 100} €" for n in CENTS], "99,999.00 €", "far outside the range"),
        ([f"{n / 100} €" for n in CENTS], "¥500", "another unit"),
        ([f"{n} {'€$'[n % 2]}" for n in CENTS], 500, "needs its unit"),
        ([str(day) for day in DAYS], "03/04/2026", "can be read in two ways"),
        ([str(day) for day in DAYS], "1970-01-01", "far outside the range"),
        ([str(day) for day in DAYS], "9999-12-31 23:59:59.999999", "far outside the range"),
        ([str(day) for day in DAYS], "0001-01-01", "far outside the range"),
        ([["a", "b"], ["a"]] * 9, ["a", "z"], "unseen"),
        ([["a", "b"], ["a"]] * 9, ["a"] * 256, "over 255 members"),
        (["02134", 10001] * 9, 2134, "unseen"),
    ],
)
def test_a_value_that_is_unseen_or_unclear_has_a_problem(values, sent, problem):
    assert problem in trained_on(values)[1](sent).problem


@pytest.mark.parametrize(
    ("values", "stated", "sent", "read"),
    [
        ([f"{n % 9 + 1},{n:03}" for n in range(99)], "decimal-comma", "1,299", 1.299),
        ([f"{day:%d/%m/%Y}" for day in DAYS if day.day < 13], "day-first", "3/4/26", "2026-04-03"),
    ],
)
def test_a_field_with_two_meanings_is_refused_until_its_type_is_stated(values, stated, sent, read):
    with pytest.raises(BadInputError, match=f"'it' has values such as.*--field-type.*it={stated}"):
        trained_on(values)
    assert str(trained_on(values, {"IT": stated})[1](sent).shown).startswith(str(read))


def test_codes_that_are_equal_as_numbers_stay_apart():
    _, reading = trained_on(["2.1", "2.10", "3.50", "4"] * 9, {"it": "category"})
    shown = [reading(value).shown for value in ("2.1", "2.10", 3.5, 4.0)]
    assert shown == ["2.1", "2.10", "3.50", "4"]
    assert "2.1 or 2.10" in reading(2.1).problem


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("ticket", range(48_101, 49_000, 7), None),
        ("ticket", range(900, 1, -3), None),
        ("ticket", shuffled(range(1, 900, 2)), None),
        ("orderId", CENTS, None),
        ("at", [1.7e9 + 61.5 * n for n in range(99)], None),
        ("at", [f"2026-01-01 {n // 60:02}:{n % 60:02}" for n in range(999)], None),
        ("Order Number", CENTS, None),
        ("name", [f"#{1000 + n // 3}" for n in range(99)], None),
        ("order", [1000 + n // 3 for n in range(99)], None),
        ("age", [18 + n // 3 for n in range(180)], "number"),
        ("created_at", [1_770_000_000 + 61 * n for n in CENTS], "date"),
        ("day", sorted(str(day) for day in DAYS * 3), "date"),
        ("paid", sorted(CENTS), "number"),
        ("store_id", [n % 7 for n in CENTS], "category"),
        ("chat", [[{"role": "user", "content": f"Where is order {n}?"}] for n in CENTS], "text"),
        ("note", [f"Hello, where is my order number {n}, please?" for n in CENTS], "text"),
    ],
)
def test_ids_and_growing_timestamps_are_left_out_with_a_note(name, values, kind):
    schema, _ = trained_on(values, name=name)
    assert {field.name: field.kind for field in schema.fields}.get(name) == kind
    assert [f"{name!r} is left out" in note for note in schema.notes] == [True] * (kind is None)


def test_a_stated_type_keeps_a_field_and_a_misspelt_name_is_refused():
    assert trained_on(range(99), {"it": "number"})[1](5).shown == 5
    assert trained_on([["a"], ["a", "b"]] * 9)[1]('["\\ud800"]').shown == ["?"]
    with pytest.raises(BadInputError, match="names 'tt', and the states have 'it', 'n'"):
        trained_on(range(99), {"tt": "number"})


def test_spellings_of_a_name_are_one_field_unless_a_state_has_both():
    states = [
        {name: n % 5, "a b": n % 2, "ab": n % 3} for n in range(30) for name in ("T x", "t_x")
    ]
    schema = infer_schema(states)
    assert [(f.name, f.optional) for f in schema.fields] == [
        (name, False) for name in ("T x", "a b", "ab")
    ]
    assert StateReader(schema.fields).read({"tX": 4, "ab": 2, "a b": 1}).columns == [4, 1, 2]


def test_a_field_that_never_varied_flags_another_value():
    schema = infer_schema([{"n": n % 3, "currency": "EUR"} for n in range(30)])
    read = StateReader(schema.fields, schema.left_out, schema.constants).read
    states = [{"n": 1} | more for more in ({}, {"currency": "eur"}, {"Currency": "JPY"})]
    assert [list(read(state).problems) for state in states] == [[], [], ["currency"]]


def test_a_neighbour_of_a_missing_field_is_no_typo():
    rows = [
        {"n": n % 3, "discount": n % 4 or None, "shipping": {"country": "DE" * (n % 2)}, "x": None}
        for n in range(30)
    ]
    schema = infer_schema(rows)
    state = {"n": 1, "discount_code": "A", "discounts": None, "billing": {"country": "DE"}, "x": 1}
    assert StateReader(schema.fields, schema.left_out).read(state).problems == {}


def test_long_names_are_refused_before_they_fill_the_memory():
    with pytest.raises(BadInputError, match="is over 1,000 characters"):
        infer_schema([{"k" * 60_000: dict.fromkeys(map(str, range(4000)), 1)}])


def test_a_model_of_the_first_format_keeps_its_readings_and_names_a_misspelt_field():
    fields = [
        Field(name="Cart Total", kind="number", optional=True, usual=(0, 99)),
        Field(name="size", kind="category", values=[checksum("1.0"), checksum("null")]),
    ]
    read = StateReader(fields, version=1).read
    assert read({"Cart Total": "19.5", "size": "01"}).columns == [19.5, 1, 0]
    for state, problem in (
        ({"Cart Total": "19,50"}, "is not a plain number"),
        ({"cart total": 5}, "is missing, and the state has 'cart total'; rename that"),
    ):
        found = read(state | {"size": "null"})
        assert (math.isnan(found.columns[0]), found.columns[1:]) == (True, [0, 1])
        assert found.problems == {"Cart Total": problem}
