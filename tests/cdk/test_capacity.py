"""Instance types, and pools of them."""

import botocore.session
import pytest
from aws_cdk import Duration

from decision_cdk import (
    Accelerator,
    Architecture,
    BaseImage,
    ChatEndpoint,
    DecisionBatch,
    DecisionEndpoint,
    EngineImage,
    Hardware,
    InvalidProps,
    Model,
    RuntimeImage,
)
from decision_cdk.workloads.hardware import INSTANCE_TYPES
from tests.cdk.annotations import our_warnings
from tests.cdk.synth import new_stack, refused, synth

M7I = {"instance_type": "ml.m7i.4xlarge", "cores": 8, "memory_mib": 65536}


@pytest.mark.parametrize(
    ("instance_type", "repository", "tag", "threads"),
    [
        ("ml.c7i.4xlarge", "llama-cpp", "cpu", "8"),
        ("ml.c7g.4xlarge", "llama-cpp-arm64", "cpu", "16"),
        ("ml.g4dn.2xlarge", "llama-cpp", "cuda", "4"),
        (Hardware(**M7I), "llama-cpp", "cpu", "8"),
    ],
)
def test_image_and_threads_follow_the_type(instance_type, repository, tag, threads):
    template = synth(instance_type=instance_type)
    base = template.one("Custom::ImageDigest")
    assert (base["RepositoryName"], base["Reference"]) == (repository, f"server-sagemaker-{tag}-v1")
    assert template.environment["SEMIF_THREADS"] == threads
    assert template.variant["InstanceType"] == getattr(
        instance_type, "instance_type", instance_type
    )


def test_a_pool_is_sized_for_its_smallest_and_compiled_for_all():
    pool = ["ml.g6e.4xlarge", "ml.g5.2xlarge", "ml.g4dn.xlarge"]
    props = {"recent_engine": True, "max_tokens": 16384}
    template = synth(instance_type=pool, capacity_timeout=Duration.minutes(10), **props)
    assert template.one("Custom::EngineImage")["CudaArchitectures"] == "75,86,89"
    assert template.variant["VariantInstanceProvisionTimeoutInSeconds"] == 600
    assert template.environment == synth(instance_type=pool[-1], **props).environment
    assert template.environment != synth(instance_type=pool[0], **props).environment


@pytest.mark.parametrize(
    ("props", "message"),
    [
        (
            {"instance_type": ["ml.g6.xlarge", "ml.c6i.8xlarge"]},
            "two images…X86_64 CUDA…X86_64 CPU",
        ),
        ({"instance_type": ["ml.c7i.8xlarge", "ml.c7g.8xlarge"]}, "two images…ARM64 CPU"),
        ({"instance_type": ["ml.c7i.8xlarge"] * 2}, "1 to 5 different types"),
        ({"instance_type": list(INSTANCE_TYPES)[2:8]}, "1 to 5 different types"),
        ({"instance_type": []}, "1 to 5 different types"),
        ({"instance_type": ["ml.g6.xlarge", "ml.g5.xlarg"]}, "nearest is 'ml.g5.xlarge'"),
        ({"capacity_timeout": Duration.minutes(10)}, "capacity_timeout is for a pool"),
        (
            {
                "instance_type": ["ml.g6e.xlarge", "ml.g4dn.xlarge"],
                "model": Model.from_hugging_face(
                    "a/b", file="c.gguf", revision="a" * 40, sha256="b" * 64, size_bytes=20 * 10**9
                ),
            },
            "instance_type ('ml.g4dn.xlarge') has 15360",
        ),
    ],
)
def test_a_pool_that_cannot_work(props, message):
    with refused(message):
        ChatEndpoint(new_stack(), "Chat", **props)


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"instance_type": "m7i.4xlarge"}, "write it like 'ml.m7i.4xlarge'"),
        ({"cores": 0}, "cores (0)"),
        ({"memory_mib": 64}, "memory_mib (64)…1024 or more"),
        ({"gpus": 1}, "all of gpus, gpu_memory_mib and cuda_architecture"),
        ({"gpus": 1, "gpu_memory_mib": 16000, "cuda_architecture": 70}, "(70)…75 or more"),
        (
            {
                "gpus": 1,
                "gpu_memory_mib": 16000,
                "cuda_architecture": 75,
                "architecture": Architecture.ARM64,
            },
            "no CUDA container for ARM64",
        ),
    ],
)
def test_facts_that_cannot_be_true(facts, message):
    with refused(message):
        Hardware(**M7I | facts)


def test_the_users_image_must_suit_every_type():
    stack = new_stack()
    with refused("image is for X86_64, but instance_type ('ml.c7g.8xlarge') needs ARM64"):
        ChatEndpoint(
            stack,
            "Chat",
            instance_type="ml.c7g.8xlarge",
            image=BaseImage(stack, "Cpu", accelerator=Accelerator.CPU),
        )
    base = BaseImage(stack, "Cuda", accelerator=Accelerator.CUDA)
    image = RuntimeImage(
        stack, "Image", base=EngineImage(stack, "Engine", base=base, cuda_architectures=[89])
    )
    with refused("instance_type ('ml.g5.xlarge') needs 86"):
        DecisionEndpoint(
            stack, "Router", instance_type=["ml.g6.xlarge", "ml.g5.xlarge"], image=image
        )


def offered(shape):
    return set(botocore.session.get_session().get_service_model("sagemaker").shape_for(shape).enum)


@pytest.mark.parametrize(
    ("instance_type", "cores", "gib"),
    [("ml.m5.xlarge", 2, 16), ("ml.r6i.4xlarge", 8, 128), ("ml.m8g.2xlarge", 8, 32)],
)
def test_the_common_m_and_r_families_are_known(instance_type, cores, gib):
    hardware = DecisionEndpoint(new_stack(), "Router", instance_type=instance_type).hardware
    assert (hardware.cores, hardware.memory_mib, hardware.gpus) == (cores, gib * 1024, 0)


def test_a_batch_refuses_the_types_that_transform_jobs_lack():
    stack = new_stack()
    for name in INSTANCE_TYPES.keys() - offered("TransformInstanceType"):
        with refused(f"instance_type ({name!r})…Batch Transform"):
            DecisionBatch(stack, name, instance_type=name)


@pytest.mark.parametrize(
    ("given", "nearest"),
    [
        ("ml.c5.xlarge", "ml.c"),
        ("ml.m5d.xlarge", "ml.m5.xlarge"),
        ("ML.G5.XLARGE", "ml.g5.xlarge"),
        ("ml.t2.xlarge", None),
    ],
)
def test_a_suggested_type_is_of_the_same_kind(given, nearest):
    with pytest.raises(InvalidProps, match="is not known") as raised:
        ChatEndpoint(new_stack(), "Chat", instance_type=given)
    suggestion = str(raised.value).partition("the nearest is '")[2]
    assert suggestion.startswith(nearest) if nearest else not suggestion


BLACKWELL = Hardware(
    instance_type="ml.g7e.2xlarge",
    cores=4,
    memory_mib=65536,
    gpus=1,
    gpu_memory_mib=96000,
    cuda_architecture=120,
)


@pytest.mark.parametrize(("gpu", "capability"), [("ml.g4dn.xlarge", "7.5"), (BLACKWELL, "12.0")])
def test_strands_decider_refuses_a_gpu_that_it_has_no_kernels_for(gpu, capability):
    props = {"model": Model.STRANDS_DECIDER_2B, "instance_type": gpu}
    with refused(f"instance_type…capability {capability}…8.0 to 9.0; use ml.g6"):
        DecisionEndpoint(new_stack(), "Router", **props)
    own = "111122223333.dkr.ecr.us-east-1.amazonaws.com/ours:v1"
    assert synth(**props, image=own).one("Custom::ImageDigest")["RepositoryName"] == "ours"


def test_strands_decider_warns_of_such_a_gpu_as_a_fallback():
    stack = new_stack()
    pool = ["ml.g6.xlarge", "ml.g5.xlarge", "ml.g4dn.xlarge"]
    DecisionEndpoint(stack, "Router", model=Model.STRANDS_DECIDER_2B, instance_type=pool)
    [warning] = our_warnings(stack)
    assert "('ml.g4dn.xlarge') has compute capability 7.5" in warning
