import itertools
import threading
import time
from contextlib import closing

import pytest

from decision_client import DecisionClient, Retry, YesNo, map_in_order
from tests.client.scripted import BUSY, aws_error, reply

AT_ZERO = aws_error(400, "ValidationError", "It has no capacity to process this request.")


def test_exactly_that_many_run_at_once_and_results_keep_their_order():
    together, threads = threading.Barrier(3, timeout=60), set()

    def call(item):
        threads.add(threading.get_ident())
        together.wait()
        return -item

    assert list(map_in_order(call, range(30), concurrency=3)) == [-item for item in range(30)]
    assert len(threads) == 3


def test_an_endless_input_is_read_only_a_little_ahead():
    items = itertools.count()
    with closing(map_in_order(str, items, concurrency=2)) as results:
        assert [next(results) for _ in range(3)] == ["0", "1", "2"]
    assert next(items) <= 3 + 2 * 4


def test_results_before_a_broken_input_are_not_lost():
    results = map_in_order(str, map(int, ["1", "2", "three"]))
    assert [next(results), next(results)] == ["1", "2"]
    with pytest.raises(ValueError, match="three"):
        next(results)


@pytest.mark.parametrize("refusal", [BUSY, AT_ZERO], ids=["busy", "at zero"])
def test_a_caller_who_leaves_ends_the_retries_and_waits(sagemaker_stand_in, refusal):
    """As in a notebook, where the process and the client outlive a Ctrl-C."""
    sagemaker_stand_in.play(reply(), refusal)
    patient = Retry(attempts=10**6, budget_seconds=3600)
    before = set(threading.enumerate())
    with DecisionClient("router", endpoint_url=sagemaker_stand_in.url, retry=patient) as client:
        answers = client.decide_many(["a", "b"], YesNo("Is it?"), concurrency=1)
        next(answers)
        while len(sagemaker_stand_in.bodies) < 2:
            time.sleep(0.01)
        [worker] = [t for t in set(threading.enumerate()) - before if "decisions" in t.name]
        answers.close()
        worker.join(30)
        assert not worker.is_alive()
