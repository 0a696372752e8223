"""Adds `decision_core`, which is beside this folder in a clone and inside it in an sdist."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class IncludeCore(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        inside, beside = Path(self.root, "decision_core"), Path(self.root, "../core/decision_core")
        core = inside if inside.is_dir() else beside.resolve()
        build_data["force_include"][str(core)] = "decision_core"
