"""A member of `Env` that the runtime or its page has missed is named, with the place to add it."""

import re
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest

from decision_core.errors import StartupError
from decision_core.names import Env
from decision_runtime.settings import FallbackSettings, ModelSettings, ServerSettings, read_settings

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "settings.md"


def declared():
    groups = (ServerSettings, ModelSettings, FallbackSettings)
    return [
        name for group in groups for field in fields(group) for name in get_args(field.type)[2:]
    ]


def documented():
    rows = re.findall(r"^\| (`SEMIF_.*?) \|", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    return [name for row in rows for name in re.findall(r"`(\w+)`", row)]


@pytest.mark.parametrize("member", Env, ids=lambda member: member.name)
def test_a_setting_is_read_by_the_runtime_and_listed_on_its_page(member):
    places = {
        "one field of ServerSettings or ModelSettings in runtime/decision_runtime/settings.py": (
            declared()
        ),
        "a docstring, and then `make reference`": documented(),
    }
    missed = [place for place, names in places.items() if names.count(member) != 1]
    assert not missed, f"Env.{member.name} ({member}) needs {', and '.join(missed)}"


def test_no_setting_is_read_or_listed_without_being_in_env():
    strays = {name for name in declared() + documented() if name.startswith("SEMIF_")} - {*Env}
    assert not strays, f"add {sorted(strays)} to Env in core/decision_core/names.py"


def test_the_first_variable_that_is_set_counts_and_the_others_are_still_checked():
    ports = {"SM_LLAMA_CPP_PORT": "1", "SAGEMAKER_BIND_TO_PORT": "2", "SEMIF_PORT": "3"}
    assert read_settings(ports).port == 3
    assert read_settings(ports | {"SEMIF_PORT": " "}).port == 2
    with pytest.raises(StartupError, match=r"SM_LLAMA_CPP_PORT \('x'\) must be a whole number"):
        read_settings(ports | {"SM_LLAMA_CPP_PORT": "x"})


def test_a_value_that_is_set_beats_a_default_that_depends_on_another_setting():
    others = {"SAGEMAKER_BATCH": "true", "SEMIF_MMPROJ_PATH": "projector.gguf"}
    derived = read_settings(others)
    chosen = read_settings(others | {"SEMIF_DEADLINE_SECONDS": "5", "SEMIF_MAX_BODY_BYTES": "99"})
    assert (derived.deadline_seconds, derived.max_body_bytes) == (597, 6 * 1024 * 1024)
    assert (chosen.deadline_seconds, chosen.max_body_bytes) == (5, 99)
