"""A second model that is tried on an endpoint's live traffic."""

from dataclasses import dataclass
from os import PathLike
from typing import Literal, Self

from decision_cdk._validation import Problems
from decision_cdk.artifacts import Model, ModelArtifact
from decision_cdk.artifacts.release import Release
from decision_cdk.endpoints.scaling import Scaling
from decision_cdk.workloads.hardware import InstanceTypes
from decision_cdk.workloads.workload import check_is_model


@dataclass(frozen=True)
class Candidate:
    """Make one with `shadow` or `share`. It has the endpoint's questions, checks and settings."""

    kind: Literal["shadow", "share"]
    model: Model | ModelArtifact | Release
    percent: int
    instance_type: InstanceTypes | None = None
    scaling: Scaling | None = None
    calibration: str | PathLike[str] | None = None
    fallback: Model | ModelArtifact | None = None
    evaluation: str | PathLike[str] | None = None

    @classmethod
    def shadow(
        cls,
        model: Model | ModelArtifact | Release,
        *,
        percent: int = 100,
        instance_type: InstanceTypes | None = None,
        scaling: Scaling | None = None,
        calibration: str | PathLike[str] | None = None,
        fallback: Model | ModelArtifact | None = None,
        evaluation: str | PathLike[str] | None = None,
    ) -> Self:
        """It gets a copy of the requests. Its answers are captured, and reach no caller.

        :param model: The model to try, or its release.
        :param percent: The share of requests that is copied. Default: all of them.
        :param instance_type: One or several. Default: what the endpoint would use for this model.
        :param scaling: A fixed one. Default: its share of the endpoint's smallest fleet.
        :param calibration: The path of a file from `decisions calibrate`. Default: none.
        :param fallback: A second model beside it. Default: the endpoint's, for a trained model or
            a ranker.
        :param evaluation: A run of it. Default: a trained model's own figures.
        """
        return cls(
            "shadow", model, percent, instance_type, scaling, calibration, fallback, evaluation
        )

    @classmethod
    def share(
        cls,
        model: Model | ModelArtifact | Release,
        *,
        percent: int,
        instance_type: InstanceTypes | None = None,
        scaling: Scaling | None = None,
        calibration: str | PathLike[str] | None = None,
        fallback: Model | ModelArtifact | None = None,
        evaluation: str | PathLike[str] | None = None,
    ) -> Self:
        """It answers `percent` of the requests, chosen at random. The rest is as for `shadow`.

        Its answers reach callers, so it must meet the endpoint's `min_accuracy`.

        :param scaling: Default: its share of the endpoint's bounds, and at least one instance.
        """
        return cls(
            "share", model, percent, instance_type, scaling, calibration, fallback, evaluation
        )

    def __post_init__(self) -> None:
        problems = Problems()
        if not isinstance(self.model, Release):
            check_is_model(problems, "model", self.model)
        most = 100 if self.is_shadow else 99
        problems.check_count("percent", self.percent, high=most, required=True)
        example = "Scaling.fixed(2)"
        problems.check_type("scaling", self.scaling, Scaling | None, example)
        if isinstance(self.scaling, Scaling):
            if self.scaling.min_size == 0:
                problems.add("scaling reaches 0 instances, and a variant needs one; raise it to 1")
            elif self.is_shadow and self.scaling.is_automatic:
                problems.add(
                    "scaling is automatic, which AWS documents only for variants that answer "
                    f"callers; give a shadow {example}"
                )
        problems.raise_if_any(f"Candidate.{self.kind}")

    @property
    def is_shadow(self) -> bool:
        return self.kind == "shadow"

    @property
    def weights(self) -> tuple[float, float]:
        """The weights of production and the candidate. Their ratio is a shadow's sample rate."""
        return (1, self.percent / 100) if self.is_shadow else (100 - self.percent, self.percent)
