"""Tables as shops keep them, from `decisions train` to the served answer."""

import csv
import json
import random
from datetime import date, timedelta
from pathlib import Path

import pytest

from decision_cli.main import main
from decision_client import DecisionClient, YesNo
from decision_core.model_file import read_model_file
from decision_lab import TableOptions
from decision_lab.cases.reading import read_cases
from decision_lab.training.encoders import suited_encoder
from tests.cli.test_train import serving
from tests.support.trained_models import tickets, write_table

AWKWARD = Path(__file__).with_name("awkward")
NAMES = ("large", "dear", "vip", "weekend", "full", "minor")
ASKED = {name: {"type": "noul", "instructions": f"Is it {name}?"} for name in NAMES}
USUAL = {
    "total": "20.00 €",
    "net": "20,00",
    "tags": "new",
    "day": "2026-03-04",
    "Cart Total": 900,
    "version": "2.1",
}


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def train(folder, table, *flags):
    with pytest.MonkeyPatch.context() as patched:
        patched.setenv("SEMIF_THREADS", "1")
        assert main(["train", str(table), f"--out={folder / 'it.gguf'}", *flags]) == 0
    return folder / "it.gguf"


def orders():
    chance = random.Random(0)
    for _ in range(400):
        total, net, cart = (chance.randrange(100, 300_000) / 100 for _ in range(3))
        tags = chance.sample(["new", "gift", "vip", "sale", "coupon"], chance.randint(1, 3))
        day = date(2026, 1, 1) + timedelta(chance.randrange(180))
        version, has_cart = chance.choice(["2.1", "2.10"]), chance.random() < 0.8
        cells = [f"{total:,.2f} €", f"{net:.2f}".replace(".", ","), "|".join(tags), day]
        labels = [total > 1000, net > 1000, "vip" in tags, day.weekday() > 4]
        yield [
            *(*cells, cart if has_cart else "null", version),
            *(*labels, has_cart and cart > 500, version == "2.10"),
        ]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "questions.json").write_text(json.dumps(ASKED))
    with (folder / "orders.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=";").writerows([[*USUAL, *NAMES], *orders()])
    flags = [f"--questions={folder / 'questions.json'}", "--field-type=version=category"]
    with serving(train(folder, folder / "orders.csv", "--other-columns", *flags)) as served:
        yield served


def ask(shop, changes, name="large", **more):
    state = {key: value for key, value in (USUAL | changes).items() if value is not None}
    return shop.ok({"state": state, "questions": {name: ASKED[name]}, **more})["answers"][name]


@pytest.mark.parametrize(
    ("name", "field", "yes", "no"),
    [
        ("large", "total", ["2,499.00 €", 2499, "2499"], ["5.00 €", 19.99]),
        ("dear", "net", ["2499,50", "2.499,50", 2499.5], ["19,50", 19.5]),
        ("vip", "tags", [["gift", "vip"], ["vip"], "VIP, new"], [["gift", "sale"], "new"]),
        ("weekend", "day", ["2026-07-04", "January 3, 2027"], ["2026-07-06", "13.07.2026"]),
        ("minor", "version", ["2.10"], ["2.1"]),
    ],
)
def test_a_field_is_learned_and_read_as_what_it_is(shop, name, field, yes, no):
    answers = [ask(shop, {field: value}, name) for value in (*yes, *no)]
    expected = [1] * len(yes) + [0] * len(no)
    assert [answer["noul"] for answer in answers] == pytest.approx(expected, abs=0.1)
    assert not any(answer["needs_review"] for answer in answers)


def test_another_spelling_of_a_name_is_the_same_field(shop):
    for name in ("cart total", "cartTotal"):
        answer = ask(shop, {"Cart Total": None, name: 900}, "full")
        assert (answer["noul"] > 0.9, answer["needs_review"]) == (True, False)
    assert not ask(shop, {"Cart Total": None, "referrer": "mail"}, "full")["needs_review"]


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"total": "99,999.00 €"}, "total"),
        ({"total": "$20.00"}, "total"),
        ({"net": "1.299"}, "net"),
        ({"tags": ["wholesale"]}, "tags"),
        ({"day": "soon"}, "day"),
        ({"version": 2.1}, "version"),
        ({"Cart Total": None, "cart totl": 900}, "Cart Total"),
        ({"Cart Total": None, "order": {"cart_total": 900}}, "Cart Total"),
    ],
)
def test_a_flagged_answer_names_the_field(shop, changes, field):
    answer = ask(shop, changes)
    assert (answer["needs_review"], list(answer["unfamiliar_fields"])) == (True, [field])


def test_debug_and_the_client_show_how_a_state_was_read(shop):
    state = USUAL | {"day": "soon"}
    fields = ask(shop, state, debug=True)["fields"]
    assert [tuple(each.values()) for each in fields[:4]] == [
        ("total", "number", "20.0 €", None),
        ("net", "number", 20, None),
        ("tags", "set", ["new"], None),
        ("day", "date", None, "is not a date"),
    ]
    assert "fields" not in ask(shop, state)
    options = [{"id": side, "description": ""} for side in ("yes", "no")]
    decision = {"id": "d", "state": state, "question": "Is it large?", "options": options}
    assert shop.ok({"decision": decision, "debug": True})["result"]["fields"] == fields
    with DecisionClient(url=shop.url) as client:
        answer = client.decide(state, YesNo("Is it large?"))
    assert answer.unfamiliar_fields == {"day": "is not a date"}


def choices(model, states, wording):
    [trained] = read_model_file(model).classifier.questions
    assert trained.question["instructions"] == wording
    with serving(model) as served:
        asked = ({"state": state, "questions": {"it": trained.question}} for state in states)
        return [served.ok(request)["answers"]["it"] for request in asked]


def test_later_ticket_ids_are_no_surprise(tmp_path, capsys):
    model = train(tmp_path, AWKWARD / "ids.csv", "--question=Team?", "--other-columns")
    assert "'Ticket ID' is left out" in capsys.readouterr().out

    later = rows_of(AWKWARD / "ids.next.csv")
    labels = [row.pop("label") for row in later]
    answers = choices(model, later, "Team?")
    assert [answer["choice"] for answer in answers] == labels
    assert sum(answer["needs_review"] for answer in answers) <= 3


def test_the_lines_of_an_order_are_one_piece_of_evidence(tmp_path, capsys):
    chance, rows = random.Random(0), []
    for order in range(80):  # whose total tells it from the others, and nothing else
        shared = {
            "order_id": 1000 + order,
            "total": chance.random(),
            "label": chance.random() < 0.5,
        }
        rows += [shared | {"item": chance.choice("abc")} for _ in range(6)]
    table, out = write_table(tmp_path / "lines.csv", rows), tmp_path / "it.gguf"
    flags = ["--question=Returned?", "--yes-no", "--other-columns", "--target-accuracy=0.8"]

    assert main(["train", str(table), f"--out={out}", *flags]) == 1

    assert "'order_id' is left out" in capsys.readouterr().out
    assert json.loads((tmp_path / "it-report/metrics.json").read_text())["accuracy"] < 0.7


@pytest.mark.parametrize(
    ("delimiter", "cells", "values"),
    [
        ("\t", ["19,50", "1.299"], ["19,50", 1299]),
        (";", ["42.54", "1,299"], [42.54, 1299]),
        (";", ["42,73", "1.299"], [42.73, 1299]),
        (";", ["0.997", "1.001"], [0.997, 1.001]),
        (";", ["250", "1,250"], [250, 1.25]),
        (";", ["250", "1.250"], [250, "1.250"]),
        (",", ["0.125", '"1,299"'], [0.125, 1299]),
        (",", ["250", "1.299"], [250, 1.299]),
    ],
)
def test_a_columns_other_cells_say_what_a_mark_means(tmp_path, delimiter, cells, values):
    lines = [f"it{delimiter}label", *map(delimiter.join, zip(cells, "ab", strict=True))]
    (path := tmp_path / "cases.csv").write_text("\n".join(lines))
    found = read_cases(path, "Which?", TableOptions(other_columns=True))
    assert [case.state["it"] for case in found.cases] == values


def test_names_and_slang_are_not_another_language():
    texts = [row["text"] for row in tickets()[:50]]
    assert suited_encoder([*texts, "thx", "refund plz", "helloooo", "Zbigniew Wrzesz"]) == "english"
    german = [f"Meine Bestellung {n} wurde leider beschädigt geliefert" for n in range(5)]
    assert suited_encoder([*texts, *german]) == "multilingual"


def test_the_encoder_suits_the_texts(tmp_path, capsys):
    model = train(tmp_path, AWKWARD / "script.csv", "--question=Team?")
    assert "so the encoder is multilingual" in capsys.readouterr().err

    off_topic = [row["text"] for row in rows_of(AWKWARD / "script.next.csv")]
    usual, *others = choices(model, ["การจัดส่งพรมล่าช้ามาก", *off_topic], "Team?")
    assert (usual["choice"], usual["needs_review"]) == ("shipping", False)
    assert [list(answer["unfamiliar_fields"]) for answer in others] == [["state"]] * 4


def test_two_texts_are_related_for_queries_that_training_never_saw(tmp_path):
    things = ["kettle", "lamp", "chair", "drill", "tent", "watch", "sofa", "piano", "rope", "oven"]
    things += ["helmet", "scarf", "blender"]
    traits = ["weight", "colour", "warranty", "price", "height", "material", "voltage", "noise"]
    chance, rows = random.Random(0), []
    for thing in things:
        for trait in traits:
            other = chance.choice([each for each in things if each != thing])
            for named in (thing, other):
                candidate = f"The {trait} of this {named} is given as {chance.randrange(99)}."
                question = f"What is the {trait} of the {thing}?"
                rows.append({"question": question, "candidate": candidate, "label": named == thing})
    flags = ["--question=Answered?", "--yes-no", "--other-columns"]
    model = train(tmp_path, write_table(tmp_path / "pairs.csv", rows), *flags)

    pairs = [
        {"question": f"What is the price of the {a}?", "candidate": f"The price of this {b} is 5."}
        for a, b in (("ladder", "ladder"), ("ladder", "mirror"), ("mirror", "mirror"))
    ]
    assert [a["noul"] > 0.5 for a in choices(model, pairs, "Answered?")] == [True, False, True]


def test_off_topic_rows_are_not_learned_but_count_in_the_promise(tmp_path, capsys):
    rows = [{"text": row["text"], "label": row["team"]} for row in tickets()]
    # These look like tickets, so nothing flags them, and the promise cannot hold.
    rows += [{"text": f"{row['text']} Bye.", "label": "none"} for row in rows[::3]]
    flags = ["--question=Team?", "--map-label=none=(off topic)", "--target-accuracy=0.9"]
    table, out = write_table(tmp_path / "cases.csv", rows), tmp_path / "it.gguf"

    assert main(["train", str(table), f"--out={out}", *flags]) == 1

    classifier = read_model_file(out).classifier
    assert (classifier.cases, len(classifier.questions[0].options)) == (180, 3)
    assert "no threshold meets the target" in capsys.readouterr().err
