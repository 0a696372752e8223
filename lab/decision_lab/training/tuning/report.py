"""Serves the tuned file and its base, and compares their answers."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from decision_client import DecisionClient
from decision_core.names import Env
from decision_lab.cases.case import Case
from decision_lab.evaluation.comparison import write_comparison
from decision_lab.evaluation.predictions import METRICS, PREDICTIONS, REPORT, Prediction
from decision_lab.evaluation.results import write_run
from decision_lab.evaluation.runner import ask_cases
from decision_lab.files.io import write_json
from decision_lab.local.engine import engine_for
from decision_lab.local.models import resolve_model
from decision_lab.local.runtime import running_runtime
from decision_lab.progress import log
from decision_lab.training.destination import Destination
from decision_lab.training.results import Training
from decision_lab.training.tuning.general import general_cases
from decision_lab.training.tuning.schedule import best_of
from decision_lab.training.tuning.tune import Tuned

_PATIENCE_SECONDS = 3600


def compare_with_base(tuned: Tuned, destination: Destination, facts: Mapping[str, Any]) -> Training:
    model, folder, hide_cases = destination.output.path, destination.report, destination.hide_cases
    subjects = {"held-out": tuned.held_out, "general": general_cases()[1]}
    for subject in subjects:  # they hold an earlier model's answers
        shutil.rmtree(folder / subject, ignore_errors=True)
    for name in (PREDICTIONS, METRICS, REPORT):  # an earlier classifier's
        (folder / name).unlink(missing_ok=True)
    files = {"base": tuned.base, "tuned": model}
    answers = {name: _ask(name, file, subjects, folder) for name, file in files.items()}
    kept = best_of(tuned.checks)
    notes = {
        "held-out": "The held-out cases were not learned from, but they chose the weights that "
        f"were kept: those after {kept.epoch:.1f} epochs.",
        "general": "The general cases are everyday, model-labelled and not learned from.",
    }
    evaluations, comparisons = {}, {}
    for subject, note in notes.items():
        own = facts if subject == "held-out" else {}
        run = {**own, "notes": [note, *own.get("notes", ())]}
        runs = {name: answers[name][subject] for name in files}
        evaluations[subject] = {
            name: write_run(folder / subject / name, predictions, run, hide_cases=hide_cases)
            for name, predictions in runs.items()
        }
        comparison = write_comparison(folder / subject, runs, [run, run], hide_cases=hide_cases)
        comparisons[subject] = replace(comparison, scope=f"{note} {comparison.scope}")
    write_json(folder / "checks.json", [check._asdict() for check in tuned.checks])
    return Training(
        model=model,
        report=folder,
        evaluation=evaluations["held-out"]["tuned"],
        comparisons=comparisons,
        warnings=[
            f"on the {subject} cases, the tuned model is worse than its base. {loss}"
            for subject, comparison in comparisons.items()
            for loss in comparison.losses
        ],
    )


def _ask(
    name: str, file: Path, subjects: Mapping[str, Sequence[Case]], folder: Path
) -> dict[str, list[Prediction]]:
    log.info(f"Asking the {name} model")
    settings = {str(Env.DEADLINE_SECONDS): str(_PATIENCE_SECONDS)}
    with (
        running_runtime(resolve_model(str(file)), engine_for(file), settings) as runtime,
        DecisionClient(url=runtime.url, timeout_seconds=_PATIENCE_SECONDS) as client,
    ):
        return {
            subject: ask_cases(client, cases, folder / subject / name, concurrency=1, target=name)
            for subject, cases in subjects.items()
        }
