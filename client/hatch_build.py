"""Adds the packages that are beside this folder in a clone, and inside it in an sdist."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class IncludePackages(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for folder in ("cli", "core", "lab", "runtime"):
            name = f"decision_{folder}"
            inside, beside = Path(self.root, name), Path(self.root, "..", folder, name)
            build_data["force_include"][str(inside if inside.is_dir() else beside.resolve())] = name
