"""What is held out, what is learned in which order, when it stops, and what is refused."""

import math
from collections import Counter
from pathlib import Path

import pytest

from decision_cli.main import main
from decision_lab.errors import BadInputError
from decision_lab.training import api
from decision_lab.training.tuning.examples import baseline_loss, batches, examples_of, hold_out
from decision_lab.training.tuning.general import general_cases
from decision_lab.training.tuning.schedule import Curriculum, Validation, has_stalled, rate_at
from tests.support.servers import TYPED_QUESTIONS, decision
from tests.tuning.support import QUESTION, read_records, write_tickets


def numbered(folder, count, **more):
    return read_records(
        folder,
        [
            decision(f"case {n}", options=4)
            | {"expected": f"o{n % 4}"}
            | {k: f(n) for k, f in more.items()}
            for n in range(count)
        ],
    )


def test_off_topic_cases_are_neither_learned_nor_held_out(tmp_path):
    cases = numbered(tmp_path, 200, expected=lambda n: "(off topic)" if n < 50 else f"o{n % 4}")
    learned, held_out = hold_out(cases)
    assert sorted(case.row for case in learned + held_out) == list(range(51, 201))
    assert len(examples_of(cases)) == 150


@pytest.mark.parametrize(
    ("count", "held"), [(10, 2), (200, 40), (400, 50), (1000, 100), (6000, 500)]
)
def test_each_label_has_its_share_of_the_held_out_cases(tmp_path, count, held):
    learned, held_out = hold_out(numbered(tmp_path, count))
    labels = Counter(case.labels[0].expected for case in held_out)

    assert (len(learned), len(held_out)) == (count - held, held)
    assert max(labels.values()) - min(labels.values()) <= 1


@pytest.mark.parametrize(
    "alike",
    [
        {"group": lambda n: f"customer {n // 3}"},
        {"state": lambda n: ["case {}", "CASE  {}", "case {}"][n % 3].format(n // 3)},
    ],
)
def test_copies_and_groups_stay_on_one_side(tmp_path, alike):
    learned, held_out = hold_out(numbered(tmp_path, 300, **alike))

    assert len(held_out) == 60
    assert not {(c.row - 1) // 3 for c in learned} & {(c.row - 1) // 3 for c in held_out}


def test_cases_that_were_picked_for_review_are_learned_from_but_not_held_out(tmp_path):
    learned, held_out = hold_out(numbered(tmp_path, 100, picked=lambda n: [None, "flagged"][n % 2]))
    assert (len(learned), [case.picked for case in held_out]) == (90, [None] * 10)


def test_an_epoch_has_every_case_once_with_its_options_shuffled(tmp_path):
    examples, general = examples_of(numbered(tmp_path, 400)), examples_of(general_cases()[0])
    first, second = ([e for b in batches(examples, general, 4, n) for e in b] for n in (0, 1))
    own = [each for each in first if each.state.startswith("case ")]

    assert sorted((e.state, e.answer) for e in own) == sorted((e.state, e.answer) for e in examples)
    assert len(first) - len(own) == 25
    assert len({tuple(option.key for option in each.question.options) for each in own}) == 24
    assert [each.state for each in first] != [each.state for each in second]


def test_the_first_prompts_have_two_options_in_both_orders(tmp_path):
    batch = examples_of(numbered(tmp_path, 4))
    shown = Curriculum().shown(batch, 0)

    assert [each.answer for each in shown] == [each.answer for each in batch] * 2
    assert {(*a.target, *b.target) for a, b in zip(shown[:4], shown[4:], strict=True)} == {
        (1, 0, 0, 1),
        (0, 1, 1, 0),
    }
    assert Curriculum(width=4).shown(batch, 0) == batch


def test_more_options_come_when_most_answers_are_right_and_all_of_them_halfway():
    curriculum, widths = Curriculum(), []
    for right, done in (
        ([True, False] * 30, 0.1),
        ([True] * 30, 0.2),
        ([True] * 47, 0.3),
        ([], 0.5),
    ):
        curriculum.record(right, done)
        widths.append(curriculum.width)
    assert widths == [2, 4, 4, 255]


def test_a_scale_is_only_ever_reversed(tmp_path):
    record = {"state": "Now!", "questions": TYPED_QUESTIONS, "expected": {"urgency": 0}}
    examples = examples_of(read_records(tmp_path, [record] * 15))
    shown = {
        (*(option.key for option in each.question.options), *each.target)
        for batch in batches(examples, [], 4, 0)
        for each in batch
    }
    assert Curriculum().shown(examples[:1], 0)[0] == examples[0]
    assert shown == {("0", "1", "2", 1, 0, 0), ("2", "1", "0", 0, 0, 1)}


@pytest.mark.parametrize(
    ("losses", "stops"),
    [
        ([2.4, 2.05, 2.1, 2.1, 2.2, 2.1], False),  # still guessing
        ([2.4, 1.0, 0.5, 0.6, 0.7], False),
        ([2.4, 1.0, 0.5, 0.6, 0.7, 0.6], True),
        ([2.4, 0.5, 0.6, 0.7, 0.4, 0.6], False),
        ([0.1, 0.5, 0.4, 0.3, 0.2], False),  # the base is no candidate
    ],
)
def test_it_stops_after_three_checks_without_a_gain_but_not_on_the_first_plateau(losses, stops):
    checks = [Validation(epoch, loss, 0) for epoch, loss in enumerate(losses)]
    assert has_stalled(checks, math.log(8)) is stops


def test_knowing_the_commonest_answer_counts_as_guessing(tmp_path):
    examples = examples_of(numbered(tmp_path, 1000, expected=lambda n: f"o{int(n % 10 == 0)}"))
    entropy = -(0.9 * math.log(0.9) + 0.1 * math.log(0.1))
    assert baseline_loss(examples, examples) == pytest.approx(entropy, abs=0.01)


@pytest.mark.parametrize("steps", [1, 3, 1000])
def test_every_step_learns_something(steps):
    assert all(0 < rate_at(step, steps) <= 1 for step in range(steps))


def test_the_general_questions_that_test_are_not_learned_and_favour_no_letter():
    learned, tested = general_cases()
    places = Counter(each.target.index(1) for each in examples_of(tested))

    assert (len(learned), len(tested)) == (60, 60)
    assert not {case.state for case in learned} & {case.state for case in tested}
    assert max(places.values()) < 30


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state": 7}, "line 1: .*state"),
        ({"images": ["https://example.com/a.png"]}, "line 1: .*images"),
        ({"questions": {"angry": {"type": "noul"}}}, "line 1: .*needs instructions or criteria"),
    ],
)
def test_a_case_that_the_runtime_cannot_read_is_named(tmp_path, change, message):
    record = {"state": "Late.", "questions": TYPED_QUESTIONS, "expected": {"angry": True}}
    with pytest.raises(BadInputError, match=message):
        examples_of(read_records(tmp_path, [record | change]))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--epochs=2"], "--epochs goes with --method lora"),
        (["--method=lora", "--encoder=english"], "--encoder goes with --method classifier"),
        (["--method=lora", "--target-accuracy=0.9"], "`decisions calibrate` sets a tuned model's"),
        (["--method=lora", "--base=cases.csv"], "neither a folder nor one of smollm2-1.7b"),
        (["--method=lora", "--base=."], "must hold config.json and weights in .safetensors"),
        (["--method=lora", "--limit=9"], "there are 9 distinct cases, and tuning needs 10"),
        (["--method=lora", "--checkpoint=team.gguf"], "--checkpoint team.gguf must name another"),
        (["--spot"], "--spot and --stop go with --on"),
        (["--on=site", "--teacher=big"], "a job has no network"),
    ],
)
def test_a_wrong_command_is_refused_before_any_download(
    flags, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(api, "require", lambda *_: None)
    write_tickets(Path("cases.csv"))

    assert main(["train", "cases.csv", *QUESTION, "--out=team.gguf", *flags]) == 2
    assert message in capsys.readouterr().err


def test_without_pytorch_it_says_what_to_install(capsys):
    assert main(["train", "cases.csv", *QUESTION, "--out=team.gguf", "--method=lora"]) == 2
    assert "install this package with its [lora] extra" in capsys.readouterr().err
