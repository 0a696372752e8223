"""What the reader of a change set learns."""

import json
import subprocess

import pytest
from aws_cdk import App, Duration, Stack, Tags
from aws_cdk import aws_s3 as s3

from decision_cdk import Alarms, DecisionEndpoint, Deployment, Model, Scaling
from decision_cdk.artifacts import engine_image, runtime_image
from decision_cdk.outputs import hourly_cost
from decision_core.provisioning.catalogue import CATALOGUE
from tests.cdk.synth import FEATURE_FLAGS, ROOT, Synthesized, new_stack, synth
from tests.cdk.trained_header import TEAM, trained

REVIEW = "AWS::CloudFormation::WaitConditionHandle"


def facts_of(synthesized):
    return synthesized.resources[synthesized.id(REVIEW)]["Metadata"]["DecisionEndpoints"]


def test_the_template_shows_model_revision_licence_and_cost_and_nothing_depends_on_them():
    synthesized = synth(instance_type="ml.g6e.xlarge", scaling=Scaling(max_instances=4))
    entry, review = CATALOGUE["QWEN3_5_4B"], synthesized.id(REVIEW)
    cost = "2.61 to 10.42 USD for instances, at us-east-1 prices of 2026-10"

    assert facts_of(synthesized) == {
        "Model": entry.repository,
        "Revision": entry.revision,
        "Sha256": entry.weights.sha256,
        "Licence": "Apache-2.0",
        "Instances": "1 to 4 of ml.g6e.xlarge",
        "HourlyCost": cost,
    }
    assert {"Value": cost} in synthesized.template["Outputs"].values()
    assert json.dumps(synthesized.template).count(review) == 1


def test_new_facts_replace_their_resource_because_it_cannot_be_updated():
    first, again, larger = (synth(scaling=Scaling(max_instances=n)).id(REVIEW) for n in (3, 3, 4))

    assert first == again != larger


@pytest.mark.parametrize(
    ("types", "fleet", "expected"),
    [
        (["ml.c6i.2xlarge"], (1, 1), "0.41 USD for instances, at us-east-1 prices of 2026-10"),
        (["ml.c6i.8xlarge"], (0, 2), "0.00 to 3.26 USD for instances, at us-east-1 prices of "
         "2026-10, estimated from another size"),
        (["ml.g6e.xlarge", "ml.g4dn.xlarge"], (2, 3), "1.47 to 7.82 USD for instances, at "
         "us-east-1 prices of 2025-01 and 2026-10"),
        (["ml.c7g.2xlarge", "ml.c8g.2xlarge"], (1, 2), "unknown: no price is known for "
         "ml.c8g.2xlarge"),
    ],
)  # fmt: skip
def test_the_cost_spans_the_pool_and_never_guesses_silently(types, fleet, expected):
    assert hourly_cost([(types, *fleet)]) == expected


def test_a_licence_that_forbids_commercial_use_says_so():
    entry = next(entry for entry in CATALOGUE.values() if not entry.commercial)
    facts = facts_of(synth(model=getattr(Model, entry.name), accept_licence=entry.licence))

    assert facts["Licence"] == f"{entry.licence} (no commercial use)"


def test_what_is_not_known_of_the_users_model_is_not_made_up():
    stack = new_stack()
    model = Model.from_s3(s3.Bucket.from_bucket_name(stack, "B", "mine"), "m.gguf")
    DecisionEndpoint(stack, "Router", model=model)
    facts = facts_of(Synthesized(stack))

    assert (facts["Model"], facts["Revision"]) == ("s3://mine/m.gguf", "none")
    assert facts["Licence"] == "unknown"
    assert "Sha256" not in facts


def assembly(folder, **props):
    app = App(outdir=str(folder), context=FEATURE_FLAGS)
    DecisionEndpoint(Stack(app, "Shop"), "Router", **props)
    app.synth()
    return folder


def changed_outputs(old, new):
    """As the real `cdk diff` prints them. Against a template, it needs no account."""
    command = [ROOT / "node_modules/.bin/cdk", "diff", "--no-color", f"--app={new}"]
    shown = subprocess.run(
        [*command, f"--template={old}/Shop.template.json"],
        cwd=new,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=True,
    ).stdout
    lines = [line.split(" ", 3) for line in shown.splitlines() if line.startswith("[~] Output ")]
    return {path.removeprefix("Router/"): change for _, _, path, change in lines}


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    return assembly(tmp_path_factory.mktemp("deployed"))


def test_cdk_diff_shows_a_new_model_its_licence_its_cost_and_the_new_fleet(deployed, tmp_path):
    entry = next(entry for entry in CATALOGUE.values() if not entry.commercial)
    new = assembly(tmp_path, model=getattr(Model, entry.name), accept_licence=entry.licence)

    shown = changed_outputs(deployed, new)

    assert '"Apache-2.0"} to {"Value":"CC-BY-NC-4.0 (no commercial use)"' in shown["Licence"]
    assert (
        f"{entry.repository} at {entry.revision}, SHA-256 {entry.weights.sha256}"
        in shown["ModelSource"]
    )
    assert "USD" in shown["HourlyCost"]
    assert "a new fleet" in shown["Fleet"]


def test_cdk_diff_shows_that_a_changed_runtime_starts_a_new_fleet(deployed, tmp_path, monkeypatch):
    files = runtime_image.checksums
    monkeypatch.setattr(runtime_image, "checksums", lambda *names: files(*names) | {"new.py": ""})

    shown = changed_outputs(deployed, assembly(tmp_path))

    assert list(shown) == ["Fleet"]
    assert "a new fleet" in shown["Fleet"]


def test_cdk_diff_shows_a_worse_model_and_a_lost_option_in_plain_words(tmp_path):
    fewer = TEAM | {"criteria": dict.fromkeys("ab")}
    old = assembly(tmp_path / "old", model=trained(tmp_path, accuracy=0.93))
    new = assembly(tmp_path / "new", model=trained(tmp_path, accuracy=0.34, question=fewer))

    before, after = changed_outputs(old, new)["QuestionTeam"].split("} to {")

    assert "Which team? | a, b, c | accuracy 93.0% (91.0 to 94.0) on 900 held-out cases" in before
    assert "Which team? | a, b | accuracy 34.0% (32.0 to 35.0) on 900 held-out cases" in after


def fleet_of(tags=(), **props):
    stack = new_stack()
    endpoint = DecisionEndpoint(stack, "Router", **props)
    for key in tags:
        Tags.of(stack).add(key, "yes")
    key = stack.resolve(endpoint.outputs["Fleet"].logical_id)
    return Synthesized(stack).template["Outputs"][key]["Value"]


def test_the_fleet_is_new_exactly_when_instances_are_replaced(monkeypatch):
    same = [{}, {"scaling": Scaling(max_instances=9)}, {"alarms": Alarms(error_percent=5)}]
    different = [
        {"instruction": "Be brief."},
        {"instance_type": "ml.c7i.8xlarge"},
        {"base_image_refresh": "today"},
        {"deployment": Deployment.blue_green(bake_time=Duration.minutes(9))},
        {"scaling": Scaling(min_instances=0)},
        {"scaling": Scaling(min_instances=0, copy_min_memory_mib=2048)},
        {"recent_engine": True},
    ]
    [usual] = {fleet_of(**props) for props in [*same, {"tags": ["audited"]}]}
    fleets = [usual, *(fleet_of(**props) for props in different)]
    monkeypatch.setattr(engine_image, "recipe_hash", lambda: "another llama.cpp")
    fleets.append(fleet_of(recent_engine=True))

    assert len(set(fleets)) == len(fleets)
