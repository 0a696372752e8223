"""The figures of each class, and what is said about them."""

from dataclasses import replace

import pytest
from scipy.stats import binomtest
from sklearn import metrics as sklearn

from decision_cli.main import main
from decision_lab.evaluation.metrics import measure
from tests.evaluation.support import answered, overconfident, prediction, saved


def assert_matches_scikit_learn(found, predictions):
    labels, answers = [p.expected for p in predictions], [p.predicted or "-" for p in predictions]
    names = sorted({*labels, *answers} - {"-"})
    assert [figures["option"] for figures in found["classes"]] == names
    expected = sklearn.precision_recall_fscore_support(
        labels, answers, labels=names, zero_division=0
    )
    for name, values in zip(("precision", "recall", "f1", "labelled"), expected, strict=True):
        assert [figures[name] or 0 for figures in found["classes"]] == pytest.approx(values)
    macro = sklearn.f1_score(labels, answers, labels=names, average="macro", zero_division=0)
    assert found["macro_f1"] == pytest.approx(macro)
    return labels, answers


@pytest.mark.parametrize(("count", "options"), [(500, 2), (500, 5), (12, 8)])
def test_each_class_matches_scikit_learn(count, options):
    predictions = [
        replace(p, family="xy"[p.row % 2]) for p in overconfident(count, options=options)
    ]
    predictions[0] = replace(predictions[0], probabilities=None)
    metrics = measure(predictions, {})
    [found] = metrics["questions"]
    labels, answers = assert_matches_scikit_learn(found, predictions)
    matrix = sklearn.confusion_matrix(labels, answers, labels=[*predictions[0].options, "-"])
    assert found["confusion"]["counts"] == matrix[:-1, :-1].tolist()
    assert found["confusion"]["failed"] == matrix[:-1, -1].tolist()
    for name, part in metrics["by_family"].items():
        family = [p for p in predictions if p.family == name]
        assert_matches_scikit_learn(part["questions"][0], family)


def test_auc_matches_scikit_learn_with_ties_and_in_any_order_of_options():
    yes = [(round(p.probabilities[0], 1), p.expected == "a") for p in overconfident(300, options=2)]
    predictions = [
        prediction([p, 1 - p], int(not label), n, options=["true", "false"])
        for n, (p, label) in enumerate(yes)
    ]
    predictions[1::2] = [
        replace(p, options=p.options[::-1], probabilities=p.probabilities[::-1])
        for p in predictions[1::2]
    ]
    [found] = measure(predictions, {})["questions"]
    assert found["auc"] == pytest.approx(sklearn.roc_auc_score(*list(zip(*yes, strict=True))[::-1]))
    assert measure([prediction([0.9, 0.1])], {})["questions"][0]["auc"] is None


def test_intervals_and_confused_pairs():
    counts = {("a", "a"): 30, ("a", "b"): 3, ("c", "a"): 9, ("c", None): 20, ("b", "b"): 5}
    [found] = measure(answered(counts), {})["questions"]
    a, _, c = found["classes"]

    def wilson(count):
        return list(binomtest(30, count).proportion_ci(method="wilson"))

    assert a["recall_interval"] == pytest.approx(wilson(33))
    assert a["precision_interval"] == pytest.approx(wilson(39))
    assert a["f1_interval"] == pytest.approx([2 * end / (1 + end) for end in wilson(42)])
    assert (c["precision"], c["precision_interval"], c["f1"]) == (None, None, 0)
    assert found["most_confused"] == [
        {"label": "c", "answer": "a", "count": 9},
        {"label": "a", "answer": "b", "count": 3},
    ]


@pytest.mark.parametrize(
    ("caught", "sentences"),
    [
        (0, ["never catches “threat” (0 of 20).", "95.0% is no better than always giving"]),
        (1, ["almost never catches “threat” (1 of 20).", "95.2% is not clearly better than"]),
        (19, []),
    ],
)
def test_a_missed_class_is_named(tmp_path, capsys, caught, sentences):
    threats = {("threat", "threat"): caught, ("threat", "routine"): 20 - caught}
    assert main(["report", saved(tmp_path, answered(threats | {("routine", "routine"): 380}))]) == 0
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text()):
        assert all(sentence in text for sentence in sentences)
        assert text.count("never catches") + text.count("commonest label") == len(sentences)


def test_review_splits_each_class_in_three(tmp_path, capsys):
    sure = answered({("a", "a"): 7, ("a", "b"): 2, ("a", None): 1, ("b", "b"): 5})
    unsure = answered({("a", "a"): 1, ("a", "b"): 3}, first_number=50, needs_review=True)
    a, b = measure(sure + unsure, {})["questions"][0]["classes"]
    assert a["review"] == {"caught": 7, "to_review": 4, "missed": 3}
    assert b["review"] == {"caught": 5, "to_review": 0, "missed": 0}
    assert main(["report", saved(tmp_path, sure + unsure)]) == 0
    assert "To review" in (tmp_path / "report.html").read_text()
    row = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("a "))
    assert row.split()[-3:] == ["7", "4", "3"]


def test_many_questions_stay_apart_and_one_off_questions_are_pooled():
    recurring = [p for n in range(15) for p in answered({("a", "b"): 10}, key=f"policy {n}")]
    one_off = [prediction([1, 0], 0, n, question={"instructions": str(n)}) for n in range(20)]
    own_options = [prediction([1, 0], 0, n, options=["a", str(n)]) for n in range(20)]
    found = measure(recurring + one_off + own_options, {})["questions"]
    assert [(q["question"], q["count"]) for q in found] == [("Which?", 10)] * 15 + [(None, 20)]
