"""The quotas of training jobs. Those on spot capacity have their own."""

from collections.abc import Iterator, Sequence

from decision_cli.batch.jobs import training_quota
from decision_cli.doctor.findings import Finding, Status
from decision_cli.doctor.quotas import Quotas


def training_quotas(instance_types: Sequence[str]) -> list[str]:
    return [training_quota(kind, spot=spot) for kind in instance_types for spot in (False, True)]


def judge_training(quotas: Quotas, instance_types: Sequence[str]) -> Iterator[Finding]:
    for kind in dict.fromkeys(instance_types):
        usual, spot = training_quotas([kind])
        has_spot = spot in quotas.found and quotas.found[spot].value > 0
        which = "only a job with --spot" if has_spot else "no job"
        yield quotas.judge(
            usual, 1, "one training job", f"The deploy works, but {which} can start."
        )
        if has_spot:
            yield quotas.judge(spot, 1, "one job with --spot", "")
        elif spot in quotas.found:
            yield Finding(Status.OK, spot, "the quota is 0, which matters only for --spot")
