import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from decision_core.long_values import pack, unpack
from decision_lab.errors import LocalError
from tests.support.servers import decision, server, words

ASKED = decision(words(400, "check"), id="parcel")


@pytest.fixture(scope="module")
def ranked():
    with server("packaged") as running:
        result = running.decide(ASKED)
    return [
        name for _, name in sorted(zip(result["probabilities"], result["option_ids"], strict=True))
    ]


def test_checks_run_before_the_endpoint_is_ready(ranked):
    settings = pack("SEMIF_CHECKS", [ASKED | {"expected": ranked[-1]}])
    assert len(settings) > 1
    with server("packaged", **settings) as running:
        events = [record.get("event") for record in running.log]
    assert events.index("checks_passed") < events.index("ready")
    assert "unknown_setting" not in events


def test_every_failed_check_is_named_and_the_container_exits(ranked):
    checks = [
        ASKED | {"expected": ranked[0]},
        ASKED | {"expected": ranked[-1]},
        ASKED | {"expected": ranked[-1], "min_probability": 1},
        ASKED | {"expected": "nothing"},
    ]
    with pytest.raises(LocalError) as raised, server("packaged", **pack("SEMIF_CHECKS", checks)):
        pass
    for part in (
        "3 of 4 deploy checks failed",
        f"'parcel' expected '{ranked[0]}'",
        f"the model chose '{ranked[-1]}'",
        "below its min_probability",
        "SEMIF_CHECKS[3] cannot be asked: expected ('nothing') is not the id of an option",
    ):
        assert part in str(raised.value)


@given(
    st.lists(st.text() | st.sampled_from([" " * 700, "{{{resolve:x}}", "${Token[1]}", "é" * 200]))
)
def test_any_value_survives_sagemakers_limits(value):
    packed = pack("NAME", value)
    assert unpack("NAME", packed) == value
    assert all(len(part.encode()) <= 1024 and part == part.strip() for part in packed.values())
    assert "{{" not in json.dumps(packed)
    assert "${" not in json.dumps(packed)
