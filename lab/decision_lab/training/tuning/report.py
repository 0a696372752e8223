"""Serves the tuned file and its base, and compares their answers."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from decision_cli.serving.endpoint import local_endpoint
from decision_client import DecisionClient
from decision_core.names import Env
from decision_lab.cases.case import Case
from decision_lab.evaluation.predictions import METRICS, PREDICTIONS, REPORT, Prediction
from decision_lab.evaluation.results import write_run
from decision_lab.evaluation.runner import Runner
from decision_lab.evaluation.side_by_side import write_comparison
from decision_lab.files.io import write_json
from decision_lab.progress import log
from decision_lab.training.tuning.general import general_cases
from decision_lab.training.tuning.schedule import best_of
from decision_lab.training.tuning.tune import Tuned

_PATIENCE_SECONDS = 3600


def compare_with_base(
    out: Path, tuned: Tuned, folder: Path, facts: Mapping[str, Any], *, hide_cases: bool
) -> None:
    subjects = {"held-out": tuned.held_out, "general": general_cases()[1]}
    for subject in subjects:  # they hold an earlier model's answers
        shutil.rmtree(folder / subject, ignore_errors=True)
    for name in (PREDICTIONS, METRICS, REPORT):  # an earlier classifier's
        (folder / name).unlink(missing_ok=True)
    files = {"base": tuned.base, "tuned": out}
    answers = {name: _ask(name, file, subjects, folder) for name, file in files.items()}
    kept = best_of(tuned.checks)
    notes = {
        "held-out": "The held-out cases were not learned from, but they chose the weights that "
        f"were kept: those after {kept.epoch:.1f} epochs.",
        "general": "The general cases are everyday, model-labelled and not learned from.",
    }
    for subject, note in notes.items():
        own = facts if subject == "held-out" else {}
        run = {**own, "notes": [note, *own.get("notes", ())]}
        runs = {name: answers[name][subject] for name in files}
        for name, predictions in runs.items():
            write_run(folder / subject / name, predictions, run, hide_cases=hide_cases)
        comparison = write_comparison(folder / subject, runs, [run, run], hide_cases=hide_cases)
        print(f"\n{note}\n{comparison}")
        for loss in comparison.losses:
            log.info(
                f"Warning: on the {subject} cases, the tuned model is worse than its base. {loss}"
            )
    write_json(folder / "checks.json", [check._asdict() for check in tuned.checks])


def _ask(
    name: str, file: Path, subjects: Mapping[str, Sequence[Case]], folder: Path
) -> dict[str, list[Prediction]]:
    log.info(f"Asking the {name} model")
    settings = {str(Env.DEADLINE_SECONDS): str(_PATIENCE_SECONDS)}
    with (
        local_endpoint(str(file), settings=settings) as endpoint,
        DecisionClient(url=endpoint.url, timeout_seconds=_PATIENCE_SECONDS) as client,
    ):
        return {
            subject: Runner(
                client=client, target=name, folder=folder / subject / name, concurrency=1
            ).run(cases)
            for subject, cases in subjects.items()
        }
