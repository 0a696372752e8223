"""The props of a decision endpoint that are meant for our runtime, and their checks."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, Self

from aws_cdk import aws_ecr as ecr

from decision_cdk._props import pick
from decision_cdk._validation import Problems
from decision_cdk.artifacts import Model
from decision_cdk.workloads.calibration_file import check_applies, read_calibration
from decision_cdk.workloads.deploy_check import Check
from decision_cdk.workloads.engine import EngineSettings
from decision_cdk.workloads.workload import check_value_size
from decision_core.calibration import Calibration, Scoring
from decision_core.limits import LEAST_BODY_BYTES, LEAST_PROMPT_TOKENS, MAX_ORDERS
from decision_core.long_values import pack
from decision_core.names import Env, Layout
from decision_core.provisioning.catalogue import plain_name

_SAGEMAKER_BODY_BYTES = 6 * 1024 * 1024


@dataclass(frozen=True, kw_only=True)
class RuntimeSettings:
    """`DecisionEndpoint` describes each. One that is named like a member of `Env` is passed on."""

    accept_licence: str | None = None
    checks: Sequence[Check] = ()
    calibration: str | PathLike[str] | None = None
    instruction: str | None = None
    layout: Layout = Layout.STATE_FIRST
    orders: int = 1
    repeatable: bool = False
    cache_mib: int | None = None
    max_tokens: int = 4096
    max_questions: int | None = None
    max_request_tokens: int | None = None
    max_shared_decisions: int | None = None
    max_body_bytes: int | None = None
    engine: EngineSettings = field(default_factory=EngineSettings)
    recent_engine: bool = False
    repository: ecr.IRepository | None = None

    @classmethod
    def of(cls, props: Mapping[str, Any]) -> Self:
        engine = EngineSettings() if props["engine"] is None else props["engine"]
        return pick(cls, props, checks=props["checks"] or (), engine=engine)

    def changed(self) -> list[str]:
        """The props that differ from their default."""
        usual = RuntimeSettings()
        return [f.name for f in fields(self) if getattr(self, f.name) != getattr(usual, f.name)]

    def check(self, problems: Problems) -> None:
        problems.check_type("engine", self.engine, (EngineSettings,), "EngineSettings(parallel=2)")
        problems.check_items("checks", self.checks, Check)
        problems.check_count("orders", self.orders, high=MAX_ORDERS, required=True)
        problems.check_count("cache_mib", self.cache_mib, low=0)
        problems.check_count("max_tokens", self.max_tokens, low=LEAST_PROMPT_TOKENS, required=True)
        for prop in ("max_questions", "max_request_tokens", "max_shared_decisions"):
            problems.check_count(prop, getattr(self, prop))
        problems.check_count(
            "max_body_bytes", self.max_body_bytes, low=LEAST_BODY_BYTES, high=_SAGEMAKER_BODY_BYTES
        )
        for prop in ("repeatable", "recent_engine"):
            problems.check_flag(prop, getattr(self, prop))
        if self.layout not in list(Layout):
            problems.add(
                f"layout ({self.layout!r}) is not valid; use Layout.STATE_FIRST or .QUESTION_FIRST"
            )
        if isinstance(self.instruction, str) and self.instruction.strip():
            check_value_size(problems, "instruction", self.instruction)
        elif self.instruction is not None:
            problems.add(
                f"instruction ({self.instruction!r}) has no text; leave it out for the default"
            )
        problems.check_not_text(
            "repository", self.repository, "ecr.Repository.from_repository_name"
        )
        if self.repeatable is True:
            self._check_repeatable(problems)

    def check_against(self, problems: Problems, model: Model) -> None:
        if not model.serving.builds_prompts:
            for prop in self.changed():
                if prop in ("instruction", "layout", "cache_mib"):
                    problems.add(
                        f"{prop} has no effect on model ({model.source}), {model.serving.title} "
                        "whose prompts the engine builds; remove it"
                    )
        if model.projector_file and not model.serving.reads_images:
            problems.add(
                f"model ({model.source}) has a projector, but only a native decision model decides "
                "on images; remove projector, or set native=True if it is one"
            )
        if calibration := self.read_calibration(problems):
            self._check_calibration(problems, calibration, model)
        if (facts := model.facts) is None:
            return
        if facts.decision_type == "clef" and self.orders != 1:
            problems.add(
                f"orders ({self.orders!r}) has no effect on {facts.title}, which sorts the "
                "options itself; remove it"
            )
        longest = facts.context_tokens
        if longest and isinstance(self.max_tokens, int) and self.max_tokens > longest:
            problems.add(
                f"max_tokens ({self.max_tokens}) is more than the context of {facts.title}; "
                f"use {longest} or less"
            )
        accepted = plain_name(str(self.accept_licence)) == plain_name(facts.licence)
        if not facts.commercial and not accepted:
            problems.add(
                f"model ({facts.title}) is licensed under {facts.licence}, which forbids "
                f"commercial use; if yours is allowed, set accept_licence to {facts.licence!r}"
            )

    def variables(self) -> dict[Env, object]:
        """A setting that has its default is left to the runtime."""
        changed = {prop.upper(): getattr(self, prop) for prop in self.changed()}
        return {
            **{
                name: json.dumps(value) if isinstance(value, bool) else value
                for name in Env
                if (value := changed.get(name.name)) is not None
                and name not in (Env.CHECKS, Env.CALIBRATION)
            },
            Env.MAX_TOKENS: self.max_tokens,
            # The runtime's fixed default would cap a larger max_tokens.
            Env.MAX_REQUEST_TOKENS: self.max_request_tokens or 2 * self.max_tokens,
        }

    def read_calibration(self, problems: Problems) -> Calibration | None:
        return None if self.calibration is None else read_calibration(problems, self.calibration)

    def long_variables(self, calibration: Calibration | None) -> dict[str, str]:
        """In the environment and not in the image, so that changing them builds nothing."""
        checks = [check.to_json(number) for number, check in enumerate(self.checks, 1)]
        return {
            **(pack(Env.CHECKS, checks) if checks else {}),
            **(pack(Env.CALIBRATION, calibration.to_json()) if calibration else {}),
        }

    def _check_calibration(self, problems: Problems, fitted: Calibration, model: Model) -> None:
        # Any other value is reported by itself.
        if self.layout in list(Layout) and isinstance(self.instruction, str | None):
            layout = Layout(self.layout)
            served = Scoring.of(
                model_sha256=model.sha256 or "",
                native=not model.serving.builds_prompts,
                layout=layout,
                instruction=self.instruction,
                orders=self.orders,
                # Only the container sees the chat template. It compares before it takes traffic.
                adjusted=fitted.scoring.prompt_version == layout.adjusted_prompt_version,
            )
            check_applies(problems, fitted, served)

    def _check_repeatable(self, problems: Problems) -> None:
        if isinstance(self.engine, EngineSettings) and self.engine.parallel not in (None, 1):
            problems.add(
                f"engine.parallel ({self.engine.parallel}) contradicts repeatable, which works on "
                "one request at a time; remove one"
            )
        if self.cache_mib:
            problems.add(
                f"cache_mib ({self.cache_mib!r}) has no effect beside repeatable, which reuses "
                "nothing; remove one"
            )
