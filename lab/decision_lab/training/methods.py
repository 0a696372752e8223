"""The steps of each training method, from the cases to the model and its report."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from decision_client import DecisionClient
from decision_lab.asking.answers import QuestionSet
from decision_lab.asking.labeller import Labeller
from decision_lab.calibration.results import CalibrationResult
from decision_lab.cases.case import LabelledCases
from decision_lab.evaluation.predictions import PREDICTIONS, write_predictions
from decision_lab.evaluation.promises import promises_of
from decision_lab.evaluation.results import write_run
from decision_lab.files.io import sha256_of
from decision_lab.progress import log
from decision_lab.training.classifier import read_states, train_classifier
from decision_lab.training.datasets import taught
from decision_lab.training.destination import Destination, mark_report
from decision_lab.training.encoders import find_encoder
from decision_lab.training.fallback import compare_with_fallback
from decision_lab.training.model_file import with_figures, write_model, write_questions
from decision_lab.training.results import Training
from decision_lab.training.settings import DEFAULT_BASE, TrainingSettings
from decision_lab.training.tuning.base import find_base
from decision_lab.training.tuning.checkpoints import Checkpoints
from decision_lab.training.tuning.examples import hold_out
from decision_lab.training.tuning.report import compare_with_base
from decision_lab.training.tuning.tune import tune

_HELD_OUT = (
    "Each answer here is from a model that learned from the other four fifths of the cases. "
    "The model that was written learned from them all."
)


@dataclass(frozen=True)
class TrainingRun:
    found: LabelledCases
    settings: TrainingSettings
    destination: Destination
    teacher: DecisionClient | None
    concurrency: int

    def fit_classifier(self, types: Mapping[str, str], fallback: DecisionClient | None) -> Training:
        target, encoder = self.settings.target, self.settings.encoder
        if self.teacher:  # so that nothing is refused after the teacher was paid
            read_states(self.found.cases, types)
            find_encoder(encoder or "english")
        with self._labelled() as found, self.destination.output.drafting() as draft:
            trained = train_classifier(found.cases, target, encoder, types)
            result = CalibrationResult.of_fits(trained.fits, target)
            classifier = with_figures(
                trained.classifier,
                trained.predictions,
                result.to_json(),
                teacher=bool(self.teacher),
            )
            write_model(draft.path, trained.encoder_file, classifier)
            draft.falls_short = result.falls_short
        model, folder = draft.path, self.destination.report_for(draft.path)
        notes = [_HELD_OUT, *found.notes, *trained.notes]
        if fallback:
            labeller = self._labeller(fallback, model.with_suffix(".tried"))
            notes.append(compare_with_fallback(trained.predictions, found.cases, labeller))
        facts = self._facts(found) | {"notes": notes, "learning_curve": trained.curve}
        if target:
            facts["promises"] = promises_of(result.to_json(), sha256_of(model))
        mark_report(folder)
        write_predictions(folder / PREDICTIONS, trained.predictions)
        hide_cases = self.destination.hide_cases
        return Training(
            model=model,
            report=folder,
            evaluation=write_run(folder, trained.predictions, facts, hide_cases=hide_cases),
            promises_proved=not result.falls_short,
            warnings=result.warnings,
            calibration=result,
            questions_file=write_questions(folder, trained.classifier),
        )

    def fine_tune(self, checkpoint: Path) -> Training:
        if not self.teacher:
            hold_out(self.found.cases)  # too few cases are refused before the download
        base = find_base(self.settings.base or DEFAULT_BASE)
        try:
            with self._labelled() as found:
                mark_report(self.destination.report)
                with self.destination.output.drafting() as draft:
                    tuned = tune(found.cases, base, self.settings, draft.path, checkpoint)
                training = compare_with_base(tuned, self.destination, self._facts(found))
        except KeyboardInterrupt:
            log.info("Stopped. The same command resumes the run.")
            raise
        Checkpoints(checkpoint).delete()
        return training

    def _facts(self, found: LabelledCases) -> dict[str, Any]:
        return {"unlabelled": found.unlabelled, "notes": found.notes, "teacher": bool(self.teacher)}

    @contextmanager
    def _labelled(self) -> Iterator[LabelledCases]:
        """The cases, with the teacher's labels if there is one.

        Its answers stay on disk until the block ends well, so a resumed run learns the same ones.
        """
        if not self.teacher:
            yield self.found
            return
        teacher = self._labeller(self.teacher, self.destination.output.path.with_suffix(".teacher"))
        cases, failures = taught(self.found.cases, replace(teacher, keep=True))
        notes = list(self.found.notes)
        if failures:
            log.warning(f"The teacher's first failure: {failures[0].message}")
            notes.append(f"The teacher failed on {len(failures):,} cases, which were left out.")
        yield replace(self.found, cases=cases, notes=notes)
        if not failures:
            teacher.progress_file.unlink(missing_ok=True)

    def _labeller(self, client: DecisionClient, out: Path) -> Labeller:
        return Labeller(
            client=client,
            asked=QuestionSet.of(self.found.questions),
            out=out,
            concurrency=self.concurrency,
        )
