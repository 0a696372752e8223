"""Switching model is one word: the instance, the engine, the projector and the image follow."""

import shutil
import struct
from pathlib import Path

import pytest

import decision_runtime
from decision_cdk import (
    Accelerator,
    BaseImage,
    ChatEndpoint,
    DecisionEndpoint,
    EngineImage,
    EngineSettings,
    Layout,
    Model,
    RuntimeImage,
)
from decision_cdk._deploy import packaging as _packaging
from decision_core.provisioning.catalogue import CATALOGUE
from decision_runtime.settings import read_settings
from tests.cdk.synth import Synthesized, new_stack, refused, synth, text

ENGINE, RUNTIME = "Custom::EngineImage", "Custom::RuntimeImage"
GGUFS = {name: entry for name, entry in CATALOGUE.items() if not entry.converted}
STRANDS = Model.STRANDS_DECIDER_2B


def ours(**props):
    pins = {"file": "m.gguf", "revision": "a" * 40, "sha256": "b" * 64}
    return Model.from_hugging_face("acme/model", **pins | props)


@pytest.mark.parametrize("entry", GGUFS.values(), ids=list(GGUFS))
def test_an_entry_brings_its_instance_its_engine_and_its_files(entry):
    template = synth(model=getattr(Model, entry.name), accept_licence=entry.licence)
    settings = read_settings(template.environment).model
    job = text(template.one("Custom::StagedModel")["Job"])

    assert template.variant["InstanceType"] == entry.default_instance_type
    assert len(template.ids(ENGINE)) == (entry.decision_type is not None)
    assert settings.max_tokens <= (entry.context_tokens or settings.max_tokens)
    assert settings.slots == (8 if ".g6" in entry.default_instance_type else 4)
    assert f"/{entry.repository}/resolve/{entry.revision}/" in job
    paths = [settings.gguf_path, *filter(None, [settings.mmproj_path])]
    for path, file in zip(paths, entry.files, strict=True):
        assert f'"name":"{path.name}","path":"{file.name}","sha256":"{file.sha256}"' in job


def test_native_models_share_an_engine_and_engines_compile_one_after_another():
    stack = new_stack()
    for name in ("JULIA_1", "KEV_4B", "CLEF", "CLEF_FLASH"):
        DecisionEndpoint(stack, name, model=getattr(Model, name))
    template = Synthesized(stack)

    cpu, cuda = template.ids(ENGINE)
    assert [engine.get("CudaArchitectures") for engine in template.all(ENGINE)] == [None, "89"]
    assert cpu in template.depends_on(cuda)
    for engine, runtime in zip((cpu, cuda), template.all(RUNTIME), strict=True):
        assert text(runtime["BaseImage"]).endswith(f"@<{engine}.Digest>")


def test_a_runtime_change_leaves_the_engine_untouched(tmp_path, monkeypatch):
    copy = shutil.copytree(Path(decision_runtime.__file__).parent, tmp_path / "decision_runtime")
    locate = _packaging.locate
    monkeypatch.setattr(
        _packaging,
        "locate",
        lambda name: (
            tmp_path.joinpath(*name.split(".")) if name.startswith(copy.name) else locate(name)
        ),
    )

    def build():
        DecisionEndpoint(stack := new_stack(), "Router", model=Model.KEV_4B)
        return Synthesized(stack)

    before = build()
    (copy / "serve.py").write_text("# another version\n")
    after = build()

    changed = {key for key in after.resources if after.resources[key] != before.resources[key]}
    assert after.id(RUNTIME) in changed
    assert all(key.startswith("DecisionRuntime") for key in changed)


@pytest.mark.parametrize("props", [{"model": ours(native=True)}, {"recent_engine": True}])
def test_the_user_can_ask_for_the_recent_engine(props):
    assert len(synth(**props).ids(ENGINE)) == 1


def test_a_file_on_disk_says_itself_that_it_is_native(tmp_path):
    def string(value):
        return struct.pack("<Q", len(value)) + value.encode()

    keys = {"general.architecture": "llama", "llama.decision.type": "kev"}
    entries = b"".join(string(key) + struct.pack("<I", 8) + string(keys[key]) for key in keys)
    (tmp_path / "m.gguf").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, 2) + entries)
    (tmp_path / "mmproj.gguf").write_bytes(b"GGUF")

    template = synth(model=Model.from_file(tmp_path / "m.gguf", projector=tmp_path / "mmproj.gguf"))

    assert len(template.ids(ENGINE)) == 1
    assert template.environment["SEMIF_MMPROJ_PATH"] == "/opt/ml/model/_projector.gguf"


def test_chat_gets_a_projector_too():
    model = ours(projector="mmproj.gguf", projector_sha256="c" * 64)
    environment = synth(ChatEndpoint, model=model).environment
    assert environment["SM_LLAMA_CPP_MMPROJ"] == "/opt/ml/model/_projector.gguf"


@pytest.mark.parametrize(
    ("instance_type", "slots"), [("ml.c6i.large", 1), ("ml.c6i.8xlarge", 4), ("ml.g6.xlarge", 8)]
)
def test_a_model_of_unknown_size_gets_slots_that_suit_the_instance(instance_type, slots):
    router = DecisionEndpoint(new_stack(), "Router", model=ours(), instance_type=instance_type)
    assert router.slots == slots


def test_strands_runs_on_its_own_container_with_scaling_and_alarms():
    template = synth(model=STRANDS)

    image = template.one("Custom::ImageDigest")
    assert (image["RepositoryName"], image["Reference"]) == (
        "strands-decider",
        "serve-sagemaker-cuda-v1",
    )
    assert template.ids(RUNTIME) == template.ids("AWS::ECR::Repository") == []
    assert template.variant["InstanceType"] == "ml.g6.xlarge"
    assert template.variant["InferenceAmiVersion"] == "al2023-ami-sagemaker-inference-gpu-4-1"
    assert template.environment["DECIDER_ARGS"] == "--strict-window"
    assert template.scaling_target == 1
    assert len(template.ids("AWS::CloudWatch::Alarm")) == 7  # three of them roll updates back


@pytest.mark.parametrize(
    ("props", "message"),
    [
        (
            {"model": Model.CLEF, "instance_type": "ml.c6i.2xlarge"},
            "needs at least 21320 MiB of memory…has 16384; use ml.c6i.4xlarge",
        ),
        (
            {"model": ours(size_bytes=30 * 10**9), "instance_type": "ml.g6.xlarge"},
            "MiB of GPU memory…has 22888; use ml.g6e.xlarge",
        ),
        (
            {
                "model": Model.KEV_4B,
                "instance_type": "ml.c6i.xlarge",
                "engine": EngineSettings(ubatch_size=4096),
            },
            "needs at least 11677 MiB of memory…has 8192",
        ),
        ({"model": ours(size_bytes=2 * 10**12)}, "use a smaller model"),
        (
            {"model": Model.JULIA_1, "instance_type": "ml.c6i.large"},
            "use ml.c6i.2xlarge, or lower max_tokens",
        ),
        ({"model": Model.OPENJEV}, "forbids commercial use…accept_licence to 'CC-BY-NC-4.0'"),
        ({"model": Model.OPENJEV, "accept_licence": "Apache-2.0"}, "forbids commercial use"),
        ({"model": Model.KEV_4B, "max_tokens": 8193}, "context of Kev-4B; use 8192 or less"),
        ({"model": Model.LEV, "instruction": "Pick."}, "instruction has no effect…native"),
        ({"model": Model.LEV, "layout": Layout.QUESTION_FIRST}, "layout has no effect…native"),
        ({"model": Model.LEV, "cache_mib": 0}, "cache_mib has no effect…native"),
        ({"model": Model.CLEF, "orders": 2}, "orders (2) has no effect on Clef 27B"),
        (
            {"model": ours(projector="p.gguf", projector_sha256="c" * 64)},
            "has a projector…set native=True",
        ),
        ({"model": STRANDS, "instance_type": "ml.c6i.8xlarge"}, "no GPU…use ml.g6.xlarge"),
        ({"model": STRANDS, "orders": 2}, "orders has no effect on a Strands"),
        ({"model": STRANDS, "engine": EngineSettings(parallel=2)}, "engine has no effect"),
    ],
)
def test_refusals(props, message):
    with refused(f"Shop/Router: …{message}"):
        DecisionEndpoint(new_stack(), "Router", **props)


@pytest.mark.parametrize("model", [Model.KEV_4B, STRANDS, ours(native=True)])
def test_a_decision_model_cannot_chat(model):
    with refused("makes decisions only and cannot chat; use a DecisionEndpoint"):
        ChatEndpoint(new_stack(), "Chat", model=model)


def test_a_projector_on_the_hub_needs_a_checksum():
    with refused("projector needs projector_sha256"):
        ours(projector="p.gguf")


def test_the_users_image_must_suit_the_model():
    stack = new_stack()
    base = BaseImage(stack, "Base", accelerator=Accelerator.CUDA)
    with refused("too old for model…RuntimeImage(base=EngineImage("):
        DecisionEndpoint(stack, "A", model=Model.CLEF, image=RuntimeImage(stack, "Old", base=base))
    ampere = EngineImage(stack, "Ampere", base=base, cuda_architectures=[86])
    with refused("compiled for cuda_architectures [86]…needs 89"):
        DecisionEndpoint(stack, "B", model=Model.CLEF, image=RuntimeImage(stack, "I", base=ampere))
    with refused("image is a llama-cpp container, but the model needs strands-decider"):
        DecisionEndpoint(stack, "C", model=STRANDS, image=base)
    with refused("cuda_architectures (()) is empty"):
        EngineImage(stack, "None", base=base)
    with refused("write compute capability 8.9 as [89]"):
        EngineImage(stack, "Float", base=base, cuda_architectures=[8.9])
