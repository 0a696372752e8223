"""The size of an endpoint's fleet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from zoneinfo import available_timezones

from aws_cdk import Duration
from aws_cdk import aws_applicationautoscaling as autoscaling

from decision_cdk._validation import Problems, is_known

# More might not fit the 4 KB parameter that the settings are kept in.
_MAX_SCHEDULES = 20
SMALLEST_COPY_MIB = 128


@dataclass(frozen=True, kw_only=True)
class ScalingSchedule:
    """New bounds, from a time until the next schedule."""

    schedule: autoscaling.Schedule
    """When the bounds change."""
    min_instances: int | None = None
    """The smallest fleet from then on. Default: that of `Scaling`."""
    max_instances: int | None = None
    """The largest fleet from then on. Default: that of `Scaling`."""
    time_zone: str = "UTC"
    """An IANA name, such as Europe/Berlin. Default: UTC."""

    def __post_init__(self) -> None:
        problems = Problems()
        example = "aws_applicationautoscaling.Schedule.cron(hour='8', minute='0')"
        problems.check_type("schedule", self.schedule, autoscaling.Schedule, example)
        problems.check_count("min_instances", self.min_instances, low=0)
        problems.check_count("max_instances", self.max_instances, low=0)
        # Windows has no list of zones. There, a wrong one fails the deploy.
        zones = available_timezones()
        if zones and is_known(self.time_zone) and self.time_zone not in [*zones, "UTC"]:
            problems.add(
                f"time_zone ({self.time_zone!r}) is unknown; write it like 'Europe/Berlin'"
            )
        problems.raise_if_any("ScalingSchedule")


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """How many instances serve. Equal bounds give a fixed fleet, without autoscaling."""

    min_instances: int = 1
    """The smallest fleet. With 0, an idle endpoint takes minutes to start. Default: 1."""
    max_instances: int = 2
    """The largest fleet. An update needs quota for twice as many. Default: 2."""
    target_concurrency: float | None = None
    """Requests in flight for each instance. Default: its slots, or CPU use for a trained model."""
    scale_out_cooldown: Duration = field(default_factory=lambda: Duration.minutes(5))
    """The pause after instances are added. Default: 5 minutes."""
    scale_in_cooldown: Duration = field(default_factory=lambda: Duration.minutes(10))
    """The pause after instances are removed. Default: 10 minutes."""
    schedules: Sequence[ScalingSchedule] = ()
    """Up to 20 changes of the bounds at set times. Default: none."""
    copy_cpu_cores: float | None = None
    """With min_instances=0, the vCPUs that a copy reserves. Default: 75%, or none beside a GPU."""
    copy_min_memory_mib: int | None = None
    """The memory that a copy reserves. Default: 1/16 of the instance's, or 1/8 from 32 GiB on."""
    copy_max_memory_mib: int | None = None
    """The memory that a copy may use. Default: 90% of the instance's, or all if that is needed."""
    paused: bool = False
    """Removes autoscaling and keeps the fleet at its size, as some changes need. Default: off."""

    def __post_init__(self) -> None:
        problems = Problems()
        low, high = self.min_instances, self.max_instances
        problems.check_count("min_instances", low, low=0, required=True)
        problems.check_count("max_instances", high, required=True)
        scheduled = problems.check_items("schedules", self.schedules, ScalingSchedule)
        if isinstance(low, int) and isinstance(high, int) and high > 0:
            _check_order(problems, "", low, high)
            for index, schedule in enumerate(scheduled):
                _check_order(problems, f"in schedules[{index}], ", *self.bounds_of(schedule))
        if len(scheduled) > _MAX_SCHEDULES:
            problems.add(f"schedules has {len(scheduled)} entries; use {_MAX_SCHEDULES} or fewer")
        problems.check_flag("paused", self.paused)
        problems.check_positive("target_concurrency", self.target_concurrency)
        problems.check_seconds("scale_out_cooldown", self.scale_out_cooldown, 0)
        problems.check_seconds("scale_in_cooldown", self.scale_in_cooldown, 0)
        problems.check_positive("copy_cpu_cores", self.copy_cpu_cores)
        for prop in ("copy_min_memory_mib", "copy_max_memory_mib"):
            problems.check_count(prop, getattr(self, prop), low=SMALLEST_COPY_MIB)
        problems.raise_if_any("Scaling")

    def check_no_copy(self, problems: Problems) -> None:
        """Refuse the `copy_*` props on an endpoint that has no inference component."""
        for prop in ("copy_cpu_cores", "copy_min_memory_mib", "copy_max_memory_mib"):
            if (value := getattr(self, prop)) is not None:
                problems.add(
                    f"scaling.{prop} ({value}) has no effect, as it is for the inference component "
                    "of a real-time endpoint with min_instances=0; remove it"
                )

    @classmethod
    def fixed(cls, instances: int = 1) -> "Scaling":
        """A fleet of this size, with no autoscaling."""
        return cls(min_instances=instances, max_instances=instances)

    @property
    def is_automatic(self) -> bool:
        return self.max_size > self.min_size

    @property
    def is_active(self) -> bool:
        """Whether a scalable target is registered."""
        return self.is_automatic and not self.paused

    @property
    def min_size(self) -> int:
        """The smallest fleet at any time."""
        return min([self.min_instances, *(self.bounds_of(each)[0] for each in self.schedules)])

    @property
    def max_size(self) -> int:
        """The largest fleet at any time."""
        return max([self.max_instances, *(self.bounds_of(each)[1] for each in self.schedules)])

    def bounds_of(self, schedule: ScalingSchedule) -> tuple[int, int]:
        low, high = schedule.min_instances, schedule.max_instances
        return (
            self.min_instances if low is None else low,
            self.max_instances if high is None else high,
        )


def _check_order(problems: Problems, where: str, low: int, high: int) -> None:
    if high < low:
        problems.add(
            f"{where}max_instances ({high}) is below min_instances ({low}); "
            f"raise it to {low} or more"
        )
