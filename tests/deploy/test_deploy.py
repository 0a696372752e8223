"""The real CDK CLI deploys the app to the emulator. Our handlers and build scripts really run."""

import json
import re
from urllib.parse import unquote

from tests.deploy.account import describe, inventory, log_groups, outputs

APP = ".venv/bin/python app.py"  # only an app that the CLI starts is told the account
WEIGHTS = b"GGUF first weights"
NEW_WEIGHTS = b"GGUF second weights"


def test_a_native_model_is_served_from_an_image_on_the_compiled_engine(
    cloud, hub, deploy, destroy, decisions
):
    before, projector = inventory(cloud), hub(NEW_WEIGHTS)
    context = hub(WEIGHTS) | {
        "stacks": "DecisionGpu",
        "model_native": "true",
        "model_projector": projector["model"].rpartition("/")[2],
        "model_projector_sha256": projector["model_sha256"],
    }

    def built_from(image):
        repository, digest = image.partition("/")[2].split("@")
        found = cloud.client("ecr").batch_get_image(
            repositoryName=repository, imageIds=[{"imageDigest": digest}]
        )
        return json.loads(found["images"][0]["imageManifest"])["config"]["options"]

    deploy(**context)

    settings = (f"--context={key}={value}" for key, value in context.items())
    assert decisions("plan", *settings) == "No changes.\n"
    shown = outputs(cloud, "DecisionGpu")
    engine = built_from(built_from(shown["Image"])["BASE_IMAGE"])
    assert engine["--file"].endswith("Dockerfile.engine")
    assert ":engine-" in engine["--tag"]
    assert "/llama-cpp@" in engine["BASE_IMAGE"]
    assert engine["CUDA_ARCHITECTURES"] == "89"
    path = cloud.endpoints.container_of(shown["EndpointName"])["Environment"]["SEMIF_MMPROJ_PATH"]
    assert cloud.files_at(shown["ModelData"])[path.removeprefix("/opt/ml/model/")] == NEW_WEIGHTS
    # Without `stacks`, the CDK would report that it has destroyed DecisionCpu.
    refusal = destroy(app=APP, succeeds=False)
    assert "does not cover DecisionGpu, which is deployed and billing" in refusal
    assert "stacks is not set" in deploy(app=APP, succeeds=False)  # which would start a second bill
    assert "does not cover DecisionGpu" in destroy(app=APP, stacks="ChatCpu")
    destroy(**context)
    assert inventory(cloud) == before


def test_a_failed_build_fails_the_deploy_with_its_cause_and_a_log_that_survives(
    cloud, hub, deploy, destroy
):
    context = hub(WEIGHTS) | {"stacks": "ChatGpu", "model_sha256": "0" * 64}

    shown = deploy(**context, succeeds=False)

    assert "Staging the model failed: checksum mismatch" in shown
    assert describe(cloud, "ChatGpu")["StackStatus"] == "ROLLBACK_COMPLETE"
    assert not any(name.startswith("chatgpu") for name in cloud.endpoints.items)
    link = re.search(r"Log: https://\S+/log-group/([^/\s]+)/log-events/([\w$-]+)", shown)
    group, stream = (unquote(part.replace("$25", "%")) for part in link.groups())
    events = cloud.client("logs").get_log_events(logGroupName=group, logStreamName=stream)["events"]
    assert "checksum mismatch" in events[-1]["message"]
    assert log_groups(cloud)[group] is not None
    destroy(**context)
