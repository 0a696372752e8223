"""The benchmark's own workings. How fast anything is, only `make bench` says."""

import pytest

from decision_lab.local.models import resolve_model
from tests.support.servers import server
from tools.bench.__main__ import main
from tools.bench.costly import JSON, costly_bodies, costly_states
from tools.bench.figures import Figure, mean_ratio
from tools.bench.trained import QUESTION, table_model


def test_an_endpoint_is_measured_and_priced(gateway, monkeypatch, capsys):
    monkeypatch.setenv("AWS_ENDPOINT_URL", gateway)
    flags = ["--region", "us-east-1", "--rounds", "1", "--instances", "2", "--hourly-price", "1.8"]
    assert main(["--endpoint", "router", *flags]) == 0

    price, heading, *rows = capsys.readouterr().out.splitlines()
    assert "3.60 USD an hour" in price
    assert heading.split() == "p50 ms p95 ms decisions/s USD per 1,000 failed".split()  # noqa: SIM905
    assert len(rows) == 6
    for row in rows:
        p50, p95, rate, cost, failed = map(float, row.split()[-5:])
        assert 0 < p50 <= p95
        assert (cost, failed) == (pytest.approx(1 / rate, rel=0.01, abs=1e-4), 0)


def test_an_endpoint_that_cannot_be_asked_is_explained(gateway, capsys):
    assert main(["--url", gateway, "--region", "us-east-1"]) == 2
    assert "a url is called without AWS credentials" in capsys.readouterr().err


def test_noise_is_the_95_percent_interval_of_the_rounds():
    # The logarithms are -0.1, 0 and 0.1, and Student's t for two degrees of freedom is 4.303.
    assert mean_ratio([1.8097, 2, 2.2103]) == pytest.approx((2, 2 * 4.303 * 0.1 / 3**0.5), rel=1e-3)


@pytest.mark.parametrize(
    ("value", "noise", "within_noise", "met", "settled"),
    [
        (0.99, 0.02, True, True, True),
        (0.99, 0.2, True, True, False),
        (0.95, 0.02, True, False, True),
        (0.99, 0.02, False, False, False),
        (1.05, 0.02, False, True, True),
    ],
)
def test_only_a_tie_with_stock_may_fall_short_by_its_noise(
    value, noise, within_noise, met, settled
):
    figure = Figure("", value, "x", at_least=1, noise=noise, within_noise=within_noise)
    assert (figure.met, figure.settled) == (met, settled)


def test_the_costliest_bodies_are_within_the_limit_and_near_it():
    limit = 256 * 1024
    sizes = [len(body) for body, kind in costly_bodies(limit).values() if kind == JSON]
    assert limit / 2 < min(sizes) <= max(sizes) <= limit


def test_the_costliest_states_reach_a_trained_models_reader(tmp_path):
    limit = 256 * 1024
    bodies = {name: b for name, (b, kind) in costly_states(limit, QUESTION).items() if kind == JSON}
    with server(None, resolve_model(str(table_model(tmp_path)))) as running:
        replies = {name: running.post(body).json for name, body in bodies.items()}
    assert replies.pop("a long question")["detail"]["error_type"] == "unknown_question"
    assert replies["the most tokens"]["usage"]["input_tokens"] > 4000
    assert replies["one unknown word"]["usage"]["input_tokens"] < 10
    for name, reply in replies.items():
        assert "answers" in reply or reply["detail"]["message"].startswith("state has"), name
        assert name == "the most tokens" or limit / 2 < len(bodies[name]) <= limit
