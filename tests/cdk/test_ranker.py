"""A ranker is hosted like any other model, and what it has no use for is refused."""

import hashlib
import json
from pathlib import Path

import pytest
from aws_cdk import Stage

from decision_cdk import (
    Alarms,
    Candidate,
    ChatEndpoint,
    Check,
    DecisionBatch,
    DecisionEndpoint,
    EngineSettings,
    Layout,
    Model,
    PrefixAwareRouting,
    Serverless,
)
from decision_core.calibration import Scoring
from decision_core.provisioning.bert import cross_encoder, in_folder
from tests.cdk.annotations import our_warnings
from tests.cdk.synth import ALARM, CONFIG, MODEL, SCALING, Synthesized, new_stack, refused, synth
from tests.cdk.test_app import only
from tests.cdk.trained_header import calibration_for, on_hub
from tests.support.cross_encoders import PINNED, tiny_checkpoint
from tests.support.releases import built_fields, written

RANKER, TRAINED, INSTRUCT = Model.MINILM_RANKER, on_hub(trained=True), Model.QWEN3_5_4B
CHECK = Check(state="Late.", question="Which team?", options=["a", "b"], expected="a")


def own(**props):
    pins = {"file": "model.safetensors", "revision": "4" * 40, "sha256": "b" * 64}
    return Model.from_hugging_face("acme/ranker", **pins | props)


def test_one_line_gives_a_small_instance_that_scales_on_its_processor():
    template = synth(model=RANKER)

    assert template.variant["InstanceType"] == "ml.c6i.large"
    assert template.ids("Custom::EngineImage") == []
    assert template.environment["SEMIF_MODEL_SHA256"] == PINNED.converted.sha256
    assert template.one(SCALING)["Metric"] == "CPUUtilization"
    slow = [each for each in template.all(ALARM) if each.get("MetricName") == "ModelLatency"]
    assert {alarm["Threshold"] for alarm in slow} == {45_000_000}


@pytest.mark.parametrize(("model", "memory"), [(RANKER, 2048), (own(), 3072)])
def test_serverless_gets_a_size_within_a_new_accounts_quota(model, memory):
    variant = synth(model=model, serverless=Serverless()).variant
    assert variant["ServerlessConfig"]["MemorySizeInMB"] == memory


def test_a_large_one_is_refused_on_the_small_instance():
    with refused("needs at least…use ml."):
        synth(model=own(size_bytes=1_340_000_000))


def test_batch_takes_it():
    assert DecisionBatch(new_stack(), "Jobs", model=RANKER).hardware.instance_type == "ml.c6i.large"


def test_a_folder_is_uploaded_as_its_gguf(tmp_path):
    model, stack = Model.from_file(folder := tiny_checkpoint(tmp_path / "my ranker")), new_stack()
    DecisionEndpoint(stack, "Search", model=model)

    assert Synthesized(stack).environment["SEMIF_GGUF_PATH"] == "/opt/ml/model/my_ranker.gguf"
    [asset] = Path(Stage.of(stack).outdir).glob("asset.*.gguf")
    assert hashlib.sha256(asset.read_bytes()).hexdigest() == model.sha256
    assert Model.from_file(folder / "model.safetensors").sha256 == model.sha256
    assert Model.from_file(asset).is_ranker


def test_files_that_would_score_wrongly_are_refused(tmp_path):
    with refused("Model.from_file: path…has 2 labels"):
        Model.from_file(tiny_checkpoint(tmp_path / "two", id2label=None))
    whole = b"".join(cross_encoder(in_folder(tiny_checkpoint(tmp_path / "one"))))
    (tmp_path / "m.gguf").write_bytes(whole.replace(b"cls.weight", b"old.weight"))
    with refused("would score wrongly…pooler"):
        Model.from_file(tmp_path / "m.gguf")
    with refused("native has no effect on a cross-encoder"):
        own(native=True)
    with refused("'pytorch_model.bin'…cross-encoder's model.safetensors"):
        own(file="pytorch_model.bin")


def test_the_context_keys_take_a_name_a_repository_or_a_folder(tmp_path):
    on_the_hub = {
        "model": f"hf://acme/ranker@{'4' * 40}/model.safetensors",
        "model_sha256": "b" * 64,
    }
    for context in (
        {"model": "minilm-ranker"},
        on_the_hub,
        {"model": str(tiny_checkpoint(tmp_path))},
    ):
        template = only(**context)
        assert template.variant["InstanceType"] == "ml.c6i.large"
        assert '\\"ranker\\":true' in json.dumps(template.one("Custom::StagedModel"))


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"instruction": "Rank."}, "instruction has no effect on…a ranker"),
        ({"layout": Layout.QUESTION_FIRST}, "layout has no effect on…a ranker"),
        ({"orders": 2}, "orders has no effect on…a ranker"),
        ({"engine": EngineSettings(parallel=2)}, "engine.parallel has no effect on…a ranker"),
        ({"routing": PrefixAwareRouting()}, "routing has no effect on a ranker"),
        ({"checks": [CHECK]}, "checks cannot apply…answers no question"),
        ({"max_questions": 3}, "max_questions cannot apply"),
        ({"alarms": Alarms(review_percent=5)}, "review_percent (5) would never fire"),
        ({"instance_type": "ml.g6.xlarge"}, "pays for a GPU, which a ranker does not use"),
        ({"fallback": own()}, "would never be asked…ranks too; remove one"),
        ({"fallback": INSTRUCT, "fallback_when_unsure": True}, "would never apply…a ranker"),
        ({"model": INSTRUCT, "fallback": RANKER}, "never be asked…make the ranker the model"),
        (
            {"model": TRAINED, "fallback": RANKER, "fallback_when_unsure": True},
            "would never apply, because fallback",
        ),
        ({"kind": ChatEndpoint}, "cannot chat"),
    ],
)
def test_what_cannot_work_with_it_is_refused(props, message):
    with refused(message):
        synth(**{"model": RANKER} | props)


def test_it_takes_no_calibration(tmp_path):
    fitted = calibration_for(tmp_path, Scoring.of_trained(RANKER.sha256))
    with refused("calibration has no effect on model…a ranker"):
        synth(model=RANKER, calibration=fitted)
    with refused("fallback_calibration has no effect on fallback…a ranker"):
        synth(model=TRAINED, fallback=RANKER, fallback_calibration=fitted)


@pytest.mark.parametrize(
    ("model", "fallback", "instance_type"),
    [(TRAINED, own(), "ml.c6i.large"), (RANKER, INSTRUCT, "ml.c6i.8xlarge")],
)
def test_it_shares_a_container_with_a_model_for_questions(model, fallback, instance_type):
    template = synth(model=model, fallback=fallback, checks=[CHECK])

    assert template.variant["InstanceType"] == instance_type
    assert template.environment["SEMIF_FALLBACK_GGUF_PATH"].endswith(fallback.gguf_file)


def test_a_gpu_serves_only_the_language_model():
    stack = new_stack()
    DecisionEndpoint(stack, "Both", model=RANKER, fallback=INSTRUCT, instance_type="ml.g6.xlarge")
    DecisionEndpoint(stack, "Trained", model=TRAINED, instance_type="ml.g6.xlarge")

    [warning] = our_warnings(stack, "unused-gpu")
    assert "a trained model does not use; use a CPU type such as ml.c6i.large" in warning


def test_as_a_candidate_it_gets_only_the_settings_that_it_uses():
    candidate = Candidate.shadow(RANKER, instance_type="ml.c6i.large")
    template = synth(instruction="Rank.", max_questions=9, candidate=candidate)

    [shadow] = template.one(CONFIG)["ShadowProductionVariants"]
    variables = template.by_id(MODEL)[shadow["ModelName"]["Fn::GetAtt"][0]]
    variables = variables["Properties"]["PrimaryContainer"]["Environment"]
    assert variables["SEMIF_MODEL_SOURCE"] == PINNED.repository
    assert not variables.keys() & {"SEMIF_INSTRUCTION", "SEMIF_MAX_QUESTIONS"}


@pytest.mark.parametrize("model", [RANKER, own()], ids=["pinned", "your own"])
def test_a_release_of_it_is_hosted_and_reviewed_as_the_build_is(tmp_path, model):
    release, stack = written(tmp_path / "release.json", built_fields(model=model)), new_stack()
    hosted = DecisionEndpoint(stack, "Router", release=release)

    assert Synthesized(stack).environment == synth(model=model).environment
    assert hosted.hardware.instance_type == "ml.c6i.large"
    shown = hosted.outputs["ConvertedFrom"].value
    assert shown == f"model.safetensors, SHA-256 {model.original_sha256}"
    with refused("checks cannot apply"):
        DecisionEndpoint(stack, "Checked", release=release, checks=[CHECK])
