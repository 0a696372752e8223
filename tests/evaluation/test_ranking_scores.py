"""A ranking's figures, against scikit-learn, SciPy and plain enumeration."""

import random
from itertools import permutations
from statistics import fmean

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import dcg_score, label_ranking_average_precision_score, ndcg_score

from decision_lab.evaluation.ranking.scores import figures, mean_with_interval
from decision_lab.evaluation.scores import wilson
from decision_lab.evaluation.significance import mean_difference


def queries(count, longest, scale):
    """Scores that have many ties, some or none."""
    chance = random.Random(0)
    while count:
        grades = chance.choices(scale, k=chance.randint(2, longest))
        steps = chance.choice([1, 3, 10**9])
        if len(set(grades)) > 1:
            count -= 1
            yield grades, [chance.randrange(steps) / steps for _ in grades]


@pytest.mark.parametrize("scale", [(0, 1), (0, 0, 1, 2), (1, 2, 3, 4, 5), (0, 0.01, 0.1, 1)])
def test_ndcg_and_the_top_hit_are_scikit_learns(scale):
    for grades, scores in queries(80, 40, scale):
        found, hits = figures(grades, scores), [int(grade == max(grades)) for grade in grades]
        assert found.ndcg == pytest.approx(ndcg_score([grades], [scores], k=10), abs=1e-12)
        assert found.top_hit == pytest.approx(dcg_score([hits], [scores], k=1), abs=1e-12)


def test_with_one_hit_mrr_is_scikit_learns_label_ranking_average_precision():
    scores = np.random.default_rng(0).random((100, 15))
    grades = np.eye(15, dtype=int)[np.arange(100) % 15]
    ours = fmean(figures(list(g), list(s)).mrr for g, s in zip(grades, scores, strict=True))
    assert ours == pytest.approx(label_ranking_average_precision_score(grades, scores))


def test_mrr_is_the_mean_over_every_order_of_the_file():
    for grades, scores in queries(60, 6, (0, 1, 2)):
        orders = permutations(zip(scores, grades, strict=True))
        ranked = ([grade for _, grade in sorted(rows, key=lambda row: -row[0])] for rows in orders)
        expected = fmean(1 / (order.index(max(grades)) + 1) for order in ranked)
        assert figures(grades, scores).mrr == pytest.approx(expected)


def test_with_many_queries_the_interval_is_the_usual_one():
    values = np.random.default_rng(0).beta(5, 1, 900)
    usual = stats.t.interval(0.95, 899, values.mean(), stats.sem(values))
    assert mean_with_interval([[v] for v in values])[1] == pytest.approx(usual, abs=1e-3)


@pytest.mark.parametrize("count", [3, 10, 25, 100])
def test_the_interval_holds_the_truth_even_with_few_queries(count):
    chance = np.random.default_rng(count)
    # As nDCG is: often exactly 1, with a long tail.
    samples = np.where(chance.random((5000, count)) < 0.5, 1, chance.beta(3, 1, (5000, count)))
    intervals = (mean_with_interval([[v] for v in sample])[1] for sample in samples.tolist())
    assert sum(low <= 0.875 <= high for low, high in intervals) >= 0.94 * 5000


def test_a_perfect_run_and_a_single_group_do_not_look_certain():
    assert mean_with_interval([[1.0]] * 5) == (1, wilson(1, 5))
    assert mean_with_interval([[0.25, 0.75] * 500])[1] == pytest.approx(wilson(0.5, 1))


def test_the_paired_test_is_scipys():
    chance = np.random.default_rng(1)
    first = chance.random(14)
    second = first + chance.normal(0.07, 0.1, 14)
    exact = stats.permutation_test(
        (second - first,), np.mean, permutation_type="samples", n_resamples=np.inf
    )
    pairs = {str(at): [pair] for at, pair in enumerate(zip(first, second, strict=True))}
    assert 0.01 < exact.pvalue < 0.9
    assert mean_difference("ndcg", pairs).p_value == pytest.approx(exact.pvalue, abs=0.03)
