"""How an update moves traffic from the old fleet to the new one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk.aws_sagemaker import CfnEndpoint

from decision_cdk._validation import Problems
from decision_cdk.endpoints.scaling import Scaling

# A step is at most half of the fleet, and at least this percentage of it.
_SMALLEST_STEP = {"canary": 1, "linear": 10, "rolling": 5}
_BAKE_TIME = Duration.minutes(5)
_LONGEST_SECONDS = 28_800
_MAX_OWN_ALARMS = 8  # SageMaker watches ten, and we need two.


@dataclass(frozen=True)
class Deployment:
    """Make one with `blue_green`, `canary`, `linear`, `rolling` or `unguarded`."""

    kind: Literal["blue_green", "canary", "linear", "rolling", "unguarded"] = "blue_green"
    instances: int | None = None
    """The size of a step, which must suit the smallest and the largest fleet. Default: 1."""
    percent: int | None = None
    """The size of a step as a share of the fleet, in place of `instances`. Default: not used."""
    bake_time: Duration = field(default_factory=lambda: _BAKE_TIME)
    """How long alarms are watched after each step, and again at the end. Default: 5 minutes."""
    auto_rollback: bool = True
    """Rolls back if the new fleet fails, refuses or is slow, as `Alarms` defines. Default: on."""
    alarms: Sequence[cloudwatch.IAlarm] = ()
    """Up to eight alarms of your own that also roll an update back. Default: none."""

    @classmethod
    def blue_green(
        cls,
        *,
        bake_time: Duration = _BAKE_TIME,
        auto_rollback: bool = True,
        alarms: Sequence[cloudwatch.IAlarm] = (),
    ) -> Self:
        """A whole new fleet starts, and takes all traffic at once.

        :param bake_time: How long the alarms are watched after each step, up to an hour. All the
            waits together must be under 8 hours. Default: 5 minutes.
        :param auto_rollback: Rolls back if the new fleet exceeds the `error_percent` or `latency`
            of `Alarms` in 2 of 3 minutes, or refuses many more requests than the old. Default: on.
        :param alarms: Up to eight of your own that also cause a rollback, or six beside a
            candidate's share. Default: none.
        """
        return cls(bake_time=bake_time, auto_rollback=auto_rollback, alarms=alarms)

    @classmethod
    def canary(
        cls,
        *,
        instances: int | None = None,
        percent: int | None = None,
        bake_time: Duration = _BAKE_TIME,
        auto_rollback: bool = True,
        alarms: Sequence[cloudwatch.IAlarm] = (),
    ) -> Self:
        """A whole new fleet starts. One step of it takes traffic, and then the rest.

        :param instances: The size of a step. It must suit the smallest and the largest fleet.
            Default: one instance.
        :param percent: The same as a share of the fleet, in place of `instances`.
        """
        return cls("canary", instances, percent, bake_time, auto_rollback, alarms)

    @classmethod
    def linear(
        cls,
        *,
        instances: int | None = None,
        percent: int | None = None,
        bake_time: Duration = _BAKE_TIME,
        auto_rollback: bool = True,
        alarms: Sequence[cloudwatch.IAlarm] = (),
    ) -> Self:
        """A whole new fleet starts, and takes traffic step by step."""
        return cls("linear", instances, percent, bake_time, auto_rollback, alarms)

    @classmethod
    def rolling(
        cls,
        *,
        instances: int | None = None,
        percent: int | None = None,
        bake_time: Duration = _BAKE_TIME,
        auto_rollback: bool = True,
        alarms: Sequence[cloudwatch.IAlarm] = (),
    ) -> Self:
        """The fleet is replaced step by step, so quota is needed for one more step only."""
        return cls("rolling", instances, percent, bake_time, auto_rollback, alarms)

    @classmethod
    def unguarded(cls) -> Self:
        """SageMaker's plain update, which may add or remove a variant.

        A whole new fleet starts, and takes all traffic with no bake time or alarms.
        """
        return cls(kind="unguarded", auto_rollback=False)

    def __post_init__(self) -> None:
        problems = Problems()
        problems.check_count("instances", self.instances)
        low = _SMALLEST_STEP.get(self.kind, 1)
        problems.check_count("percent", self.percent, low=low, high=50)
        if self.instances is not None and self.percent is not None:
            problems.add("instances and percent both give the size of a step; remove one")
        problems.check_fixed_seconds("bake_time", self.bake_time, 0, 3600)
        problems.check_flag("auto_rollback", self.auto_rollback)
        if not isinstance(self.alarms, list | tuple) or not all(
            hasattr(alarm, "alarm_arn") for alarm in self.alarms
        ):
            problems.add(f"alarms ({self.alarms!r}) is not valid; pass a list of cloudwatch.Alarm")
        elif len(self.alarms) > _MAX_OWN_ALARMS:
            problems.add(f"alarms has {len(self.alarms)} entries; use {_MAX_OWN_ALARMS} or fewer")
        elif self.alarms and not self.auto_rollback:
            problems.add("alarms has no effect when auto_rollback is False; remove one")
        problems.raise_if_any("Deployment")

    def check(self, problems: Problems, scaling: Scaling) -> None:
        """An update can start at any fleet size, so a step must suit them all."""
        if not self.has_steps:
            return
        prop, fewest, most = f"deployment ({self.kind})", scaling.min_size, scaling.max_size
        instances, low = self.instances or 1, _SMALLEST_STEP[self.kind]
        if fewest < 2:
            problems.add(
                f"{prop} moves at most half of the fleet in a step, and min_instances is "
                f"{fewest}; raise it to 2 or more, or use Deployment.blue_green()"
            )
        elif self.percent and self.percent * fewest < 100:
            problems.add(
                f"{prop} has a step of {self.percent}%, less than one of {fewest} instances; "
                f"use percent={math.ceil(100 / fewest)} or more"
            )
        elif not self.percent and 2 * instances > fewest:
            problems.add(
                f"{prop} has a step of {instances} instances, more than half of min_instances "
                f"({fewest}); use instances={fewest // 2} or fewer"
            )
        elif not self.percent and self.kind != "canary" and 100 * instances < low * most:
            problems.add(
                f"{prop} has a step of {instances} of up to {most} instances, and SageMaker needs "
                f"{low}% or more; give percent instead"
            )
        elif (waiting := self._waits(most) * self.bake_time.to_seconds()) >= _LONGEST_SECONDS:
            problems.add(
                f"{prop} waits for {waiting / 3600:.1f} hours in all, and SageMaker ends an update "
                "after 8; shorten bake_time, or take larger steps"
            )

    @property
    def has_steps(self) -> bool:
        return self.kind in _SMALLEST_STEP

    @property
    def fleet_sizes(self) -> tuple[int, int | None]:
        """The smallest new fleet that SageMaker accepts this step for, and the largest, if any."""
        if not self.has_steps:
            return 1, None
        if self.percent:
            return math.ceil(100 / self.percent), None
        instances = self.instances or 1
        most = None if self.kind == "canary" else 100 * instances // _SMALLEST_STEP[self.kind]
        return 2 * instances, most

    def config(self, alarm_names: Sequence[str]) -> CfnEndpoint.DeploymentConfigProperty | None:
        if self.kind == "unguarded":
            return None
        bake = self.bake_time.to_seconds()
        step = CfnEndpoint.CapacitySizeProperty(
            type="CAPACITY_PERCENT" if self.percent else "INSTANCE_COUNT",
            value=self.percent or self.instances or 1,
        )
        rollback = None
        if alarm_names:
            rollback = CfnEndpoint.AutoRollbackConfigProperty(
                alarms=[CfnEndpoint.AlarmProperty(alarm_name=name) for name in alarm_names]
            )
        if self.kind == "rolling":
            return CfnEndpoint.DeploymentConfigProperty(
                auto_rollback_configuration=rollback,
                rolling_update_policy=CfnEndpoint.RollingUpdatePolicyProperty(
                    maximum_batch_size=step,
                    # The default brings back the whole old fleet at once, which quota may not hold.
                    rollback_maximum_batch_size=step,
                    wait_interval_in_seconds=bake,
                    maximum_execution_timeout_in_seconds=_LONGEST_SECONDS,
                ),
            )
        return CfnEndpoint.DeploymentConfigProperty(
            auto_rollback_configuration=rollback,
            blue_green_update_policy=CfnEndpoint.BlueGreenUpdatePolicyProperty(
                traffic_routing_configuration=CfnEndpoint.TrafficRoutingConfigProperty(
                    type="ALL_AT_ONCE" if self.kind == "blue_green" else self.kind.upper(),
                    wait_interval_in_seconds=bake,
                    canary_size=step if self.kind == "canary" else None,
                    linear_step_size=step if self.kind == "linear" else None,
                ),
                termination_wait_in_seconds=bake,
                maximum_execution_timeout_in_seconds=_LONGEST_SECONDS,
            ),
        )

    def _waits(self, fleet: int) -> int:
        share = self.percent / 100 if self.percent else (self.instances or 1) / fleet
        steps = 2 if self.kind == "canary" else math.ceil(1 / share)
        return steps if self.kind == "rolling" else steps + 1
