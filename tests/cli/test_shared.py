"""What several commands share."""

from types import SimpleNamespace

import pytest

from decision_cli.instances import instances_of
from decision_cli.terminal import showing_progress
from decision_lab.local import models
from decision_lab.progress import log, progress_bar


@pytest.mark.parametrize(
    "name", ["smollm2-1.7b", "SMOLLM2_1_7B", " SmolLM2 1.7B", "huggingfacetb/smollm2-1.7b-instruct"]
)
def test_smollm2_is_found_as_loosely_as_the_catalogues_models(monkeypatch, name):
    monkeypatch.setattr(models, "converted_model", str)
    assert models.resolve_model(name) == "smollm2-1.7b"


def test_a_quota_counts_more_instances_than_answer_callers():
    def variants(**facts):
        return {
            "EndpointConfigName": "c",
            "ProductionVariants": [{"VariantName": "live", **facts}],
            "ShadowProductionVariants": [{"VariantName": "shadow", **facts}],
        }

    sagemaker = SimpleNamespace(
        describe_endpoint=lambda **_: variants(CurrentInstanceCount=1, DesiredInstanceCount=2),
        describe_endpoint_config=lambda **_: variants(InstanceType="ml.c6i.large"),
    )
    assert instances_of(sagemaker, "router") == {"ml.c6i.large": 1}
    assert instances_of(sagemaker, "router", for_quota=True) == {"ml.c6i.large": 4}


def test_only_the_command_shows_progress(capsys):
    def work():
        log.info("Reading \x1b[2J")
        with progress_bar("weights", 3 * 10**6, "B") as progress:
            progress.update(3 * 10**6)
        return capsys.readouterr().err

    assert work() == ""
    with showing_progress(), showing_progress():
        message, *rest, bar = work().splitlines()
    assert message not in rest
    assert message == "Reading \\x1b[2J"
    assert bar.startswith("weights: 100%")
    assert "3.00M/3.00M" in bar
