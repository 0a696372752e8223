import pytest

from decision_core.provisioning.prices import hourly_price


@pytest.mark.parametrize(
    ("instance_type", "usd", "estimated"),
    [
        ("ml.g6e.xlarge", 2.6054, False),
        ("ml.c6i.8xlarge", 1.632, True),
        ("ml.c6i.large", 0.102, True),
        ("ml.c7i.xlarge", 0.214, True),
    ],
)
def test_a_price_is_quoted_or_marked_as_estimated(instance_type, usd, estimated):
    price = hourly_price(instance_type)
    assert (price.usd, price.estimated) == (usd, estimated)


@pytest.mark.parametrize("instance_type", ["ml.g6e.12xlarge", "ml.c8g.2xlarge", "nonsense"])
def test_an_unknown_price_is_not_guessed(instance_type):
    assert hourly_price(instance_type) is None
