"""Names each place in the constructs that a setting of the runtime has missed."""

import inspect
from dataclasses import fields

import pytest

from decision_cdk import DecisionBatch, DecisionEndpoint, InvalidProps
from decision_cdk.workloads.runtime_settings import RuntimeSettings
from decision_core.names import Env
from tests.cdk.synth import ROOT, new_stack
from tests.cdk.trained_header import on_hub

PROPS = [field.name for field in fields(RuntimeSettings)]
#: The constructs work these out from the model, the instance and the endpoint.
DERIVED = {
    Env.DEADLINE_SECONDS,
    Env.ENDPOINT_NAME,
    Env.FALLBACK_GGUF_PATH,
    Env.FALLBACK_MMPROJ_PATH,
    Env.FALLBACK_MODEL_REVISION,
    Env.FALLBACK_MODEL_SHA256,
    Env.FALLBACK_MODEL_SOURCE,
    Env.GGUF_PATH,
    Env.MMPROJ_PATH,
    Env.MODEL_REVISION,
    Env.MODEL_SHA256,
    Env.MODEL_SOURCE,
    Env.N_GPU_LAYERS,
    Env.THREADS,
}
#: These are for a container that is run in some other way.
WITHOUT_A_PROP = {
    Env.ALWAYS_REUSE,
    Env.HANG_SECONDS,
    Env.HOST,
    Env.MAX_IN_FLIGHT,
    Env.MODEL_DIR,
    Env.PORT,
}


@pytest.mark.parametrize("name", sorted(set(Env) - DERIVED - WITHOUT_A_PROP))
def test_a_setting_has_a_prop(name):
    assert name.name.lower() in PROPS, (
        f"add the field {name.name.lower()} to RuntimeSettings in "
        "constructs/decision_cdk/workloads/runtime_settings.py, or list it in WITHOUT_A_PROP here"
    )


@pytest.mark.parametrize("kind", [DecisionEndpoint, DecisionBatch])
@pytest.mark.parametrize("prop", PROPS)
def test_the_constructors_take_it_with_the_same_default(kind, prop):
    keyword = inspect.signature(kind.__init__).parameters[prop]
    assert keyword.default == getattr(RuntimeSettings(), prop)


@pytest.mark.parametrize("prop", sorted(set(PROPS) - {"accept_licence", "repository"}))
def test_a_wrong_value_is_refused_by_name(prop):
    models = {"model": on_hub(trained=True), "fallback": on_hub("b")} if "fallback_" in prop else {}
    try:
        DecisionEndpoint(new_stack(), "Router", **models, **{prop: object()})
        outcome = ""
    except (InvalidProps, TypeError) as error:
        outcome = str(error)
    assert f": {prop} (" in outcome, f"check {prop} in RuntimeSettings.check"


@pytest.mark.parametrize("prop", PROPS)
def test_the_manual_has_it(prop):
    page = (ROOT / "docs/reference/props.md").read_text()
    assert f"| `{prop}` |" in page, "run `make reference`"
