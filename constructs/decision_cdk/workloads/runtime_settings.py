"""The props for the decision runtime, their checks, and the variables that they become."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path

from aws_cdk import aws_ecr as ecr

from decision_cdk._validation import Problems
from decision_cdk.artifacts import Model, ModelArtifact
from decision_cdk.workloads.checks import Check
from decision_cdk.workloads.container import check_value_size
from decision_cdk.workloads.engine import EngineSettings
from decision_core.calibration import Calibration
from decision_core.limits import LEAST_BODY_BYTES, LEAST_PROMPT_TOKENS, MAX_ORDERS
from decision_core.long_values import pack
from decision_core.names import Env, Layout

_SAGEMAKER_BODY_BYTES = 6 * 1024 * 1024
_CALIBRATIONS = (Env.CALIBRATION, Env.FALLBACK_CALIBRATION)


@dataclass(frozen=True, kw_only=True)
class RuntimeSettings:
    """A prop that is named like a member of `Env` becomes that environment variable."""

    accept_licence: str | None = None
    """Accepts a non-commercial licence by name, or two with a comma. Default: refuse the model."""
    questions: str | PathLike[str] | None = None
    """The path of the callers' question file, which must be answered as asked. Default: none."""
    evaluation: str | PathLike[str] | None = None
    """A run's folder or metrics.json, for the change set. Default: a trained model's figures."""
    min_accuracy: float | None = None
    """The least accuracy on each question, such as 0.9, to synthesize. Default: no floor."""
    checks: Sequence[Check] = ()
    """Decisions that each new instance must get right before it takes traffic. Default: none."""
    calibration: str | PathLike[str] | None = None
    """The path of a file from `decisions calibrate`. Default: the model's own probabilities."""
    fallback: Model | ModelArtifact | None = None
    """A second model in the container, for what the first cannot answer. Default: none."""
    fallback_when_unsure: bool = False
    """Also asks the fallback when an answer would need review. Default: flag the answer."""
    fallback_calibration: str | PathLike[str] | None = None
    """The path of a calibration that was fitted on the fallback. Default: none."""
    instruction: str | None = None
    """An instruct model's system prompt, of at most 1,024 bytes. Default: the runtime's own."""
    layout: Layout = Layout.STATE_FIRST
    """`QUESTION_FIRST` is faster for one question but can cost accuracy. Default: state first."""
    orders: int = 1
    """Averages each question over up to 16 orders of its options. Default: one order."""
    repeatable: bool = False
    """One slot and no reuse, so that a request always gives the same figures. Default: off."""
    cache_mib: int | None = None
    """Memory for an instruct model's saved prefixes. Default: fitted to the instance and model."""
    max_tokens: int = 4096
    """The longest prompt of one decision. Longer ones are refused. Default: 4096."""
    max_questions: int | None = None
    """The most questions in one System One request. Default: the runtime's limit."""
    max_request_tokens: int | None = None
    """The tokens that a request's decisions share evenly. Default: twice `max_tokens`."""
    max_shared_decisions: int | None = None
    """The most decisions in one request. Default: the runtime's limit."""
    max_body_bytes: int | None = None
    """The largest request body. Default: the runtime's limit."""
    engine: EngineSettings | None = None
    """Options of llama-server. Default: fitted to the instance and the model."""
    recent_engine: bool = False
    """Compiles a recent llama.cpp for an instruct model too. Default: only for a native model."""
    repository: ecr.IRepository | None = None
    """Your repository for the image, which is never emptied. Default: one for the stack."""

    @cached_property
    def effective_engine(self) -> EngineSettings:
        """The defaults also stand in for a wrong value, which `check` reports."""
        return self.engine if isinstance(self.engine, EngineSettings) else EngineSettings()

    def changed(self) -> list[str]:
        """The props that differ from their default."""
        engine = None if self.engine == EngineSettings() else self.engine
        given = vars(self) | {"checks": self.checks or (), "engine": engine}
        return [name for name, default in vars(RuntimeSettings()).items() if given[name] != default]

    def check(self, problems: Problems) -> None:
        problems.check_type(
            "engine", self.engine, EngineSettings | None, "EngineSettings(parallel=2)"
        )
        problems.check_items("checks", self.checks or (), Check)
        problems.check_count("orders", self.orders, high=MAX_ORDERS, required=True)
        problems.check_count("cache_mib", self.cache_mib, low=0)
        problems.check_count("max_tokens", self.max_tokens, low=LEAST_PROMPT_TOKENS, required=True)
        for prop in ("max_questions", "max_request_tokens", "max_shared_decisions"):
            problems.check_count(prop, getattr(self, prop))
        problems.check_count(
            "max_body_bytes", self.max_body_bytes, low=LEAST_BODY_BYTES, high=_SAGEMAKER_BODY_BYTES
        )
        for prop in ("repeatable", "fallback_when_unsure"):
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
        if self.repeatable is True:
            self._check_repeatable(problems)

    def variables(self) -> dict[Env, object]:
        """A setting that has its default is left to the runtime."""
        changed = {prop.upper(): getattr(self, prop) for prop in self.changed()}
        return {
            **{
                name: json.dumps(value) if isinstance(value, bool) else value
                for name in Env
                if (value := changed.get(name.name)) is not None
                and name not in (Env.CHECKS, Env.QUESTIONS, *_CALIBRATIONS)
            },
            Env.MAX_TOKENS: self.max_tokens,
            # The runtime's fixed default would cap a larger max_tokens.
            Env.MAX_REQUEST_TOKENS: self.max_request_tokens or 2 * self.max_tokens,
        }

    def read_calibrations(self, problems: Problems) -> list[Calibration | None]:
        """The model's calibration and the fallback's."""
        return [
            _read_calibration(problems, "calibration", self.calibration),
            _read_calibration(problems, "fallback_calibration", self.fallback_calibration),
        ]

    def long_variables(self, calibrations: Sequence[Calibration | None]) -> dict[str, str]:
        """The checks and calibrations. They are not in the image, so a change builds nothing."""
        checks = [check.to_json(number) for number, check in enumerate(self.checks or (), 1)]
        variables = pack(Env.CHECKS, checks) if checks else {}
        for name, calibration in zip(_CALIBRATIONS, calibrations, strict=True):
            variables |= pack(name, calibration.to_json()) if calibration else {}
        return variables

    def _check_repeatable(self, problems: Problems) -> None:
        if (parallel := self.effective_engine.parallel) not in (None, 1):
            problems.add(
                f"engine.parallel ({parallel}) contradicts repeatable, which works on "
                "one request at a time; remove one"
            )
        if self.cache_mib:
            problems.add(
                f"cache_mib ({self.cache_mib!r}) has no effect beside repeatable, which reuses "
                "nothing; remove one"
            )


def _read_calibration(problems: Problems, prop: str, path: object) -> Calibration | None:
    if isinstance(path, str | PathLike):
        try:
            return Calibration.read(Path(path).expanduser())
        except ValueError as error:
            problems.add(f"{prop} ({fspath(path)!r}) {error}")
    elif path is not None:
        problems.add(f"{prop} ({path!r}) is not valid; pass the path of the file")
    return None
