"""Reads the review sheet that `decisions captures export` wrote and a person filled in.

Each row holds its own question, in JSON that later releases must read. Its state is put in a cell
so that a person can read it, and the very same state comes back.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from decision_lab.cases.case import (
    DISPUTED,
    FLAGGED,
    RANDOM,
    Case,
    LabelledCases,
    as_system_one,
    digest,
)
from decision_lab.cases.json_cases import parse_case, shown_options
from decision_lab.cases.labels import LabelMap, LabelMatcher, label_in
from decision_lab.errors import BadInputError
from decision_lab.files.stored import check_version, validated
from decision_lab.grouping import grouped
from decision_lab.progress import log
from decision_lab.tables.cells import cell_text
from decision_lab.tables.header import Wanted
from decision_lab.tables.names import folded, listed, tidy
from decision_lab.tables.opening import open_table
from decision_lab.tables.states import LABEL
from decision_lab.tables.table import Row, Table
from decision_lab.tables.writers.delimited import is_changed_by_spreadsheets

VERSION = 1
TEXT, PICKED, DETAILS = "text", "picked", "case_details"
SHEET_COLUMNS = (TEXT, LABEL, PICKED, DETAILS)
SHEET_SUFFIXES = (".xlsx", ".csv", ".tsv")
#: A spreadsheet may hide an apostrophe in front, and respells a truth value.
_RESPELLED = re.compile(r"['=+\-@]|(true|false)\Z", re.I)
#: Control characters, those that a file cannot hold or its readers drop, and xlsx's own escape.
_FRAGILE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)"
)


@dataclass(frozen=True, slots=True)
class _Details:
    """The JSON in a row's last column."""

    answer: dict[str, Any]
    """What the endpoint answered at the time, as fields of a prediction."""
    id: str
    key: str
    state_hash: str
    question: dict[str, Any]
    form: dict[str, Any]
    """What `from_cell` needs to restore the state."""


@dataclass(frozen=True, slots=True)
class _SheetRow:
    file: str
    row: int
    state: Any
    label: str
    picked: str
    details: _Details


def to_cell(state: Any) -> tuple[str, dict[str, Any]]:
    """The cell, and the form that `from_cell` needs. A text that could change is put as JSON."""
    if isinstance(state, str):
        text, start = cell_text(state), len(state) - len(state.lstrip())
        form = {
            "before": state[:start],
            "after": state[len(state.rstrip()) :],
            "crlf": "\r\n" in state.strip(),
        }
        risks = (is_changed_by_spreadsheets, _RESPELLED.match, _FRAGILE.search)
        if tidy(text) and not any(risk(text) for risk in risks) and from_cell(text, form) == state:
            return text, {name: value for name, value in form.items() if value}
    return spreadsheet_safe(json.dumps(state, ensure_ascii=False)), {"json": True}


def spreadsheet_safe(json_text: str) -> str:
    """The same JSON, spelled so that saving a spreadsheet cannot change it."""
    return _FRAGILE.sub(lambda found: f"\\u{ord(found[0]):04x}", json_text)


def from_cell(cell: Any, form: Mapping[str, Any]) -> Any:
    """The state that `to_cell` was given. Raises ValueError with the cause."""
    if not (text := cell_text(cell)):
        raise ValueError("its text is missing; restore it, or empty its label")
    if not form.get("json"):
        lines = text.replace("\n", "\r\n") if form.get("crlf") else text
        return f"{form.get('before', '')}{lines}{form.get('after', '')}"
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        raise ValueError("its text was JSON, and is no longer; restore its quotes") from None


def is_sheet(table: Table) -> bool:
    return Wanted(SHEET_COLUMNS).named_in(table.header.cells)


def answered_cases(file: str) -> list[tuple[Case, dict[str, Any]]]:
    """Each row of a sheet that has a label, with what the endpoint answered at the time."""
    sheets = Sheets(LabelMap(()))
    with open_table(file, Wanted(SHEET_COLUMNS, flags="their exported names")) as table:
        sheets.add(table)
    found = sheets.joined_to(LabelledCases(cases=[]))
    if found.unlabelled:
        log.warning(f"Left out for having no label: {found.unlabelled:,}.")
    for note in found.notes:
        log.warning(note)
    return [
        (case, row.details.answer) for case, row in zip(found.cases, sheets.entries, strict=True)
    ]


class Sheets:
    """Reads all rows before it makes cases: only all labels show if levels count from 0 or 1."""

    def __init__(self, mapping: LabelMap) -> None:
        self.files: list[str] = []
        self.entries: list[_SheetRow] = []
        self._map, self._unfilled, self._unfilled_random = mapping, 0, 0
        self._questions: dict[str, Any] = {}

    def add(self, table: Table) -> None:
        self.files.append(table.name)
        places = [at for name in SHEET_COLUMNS if (at := table.find(name)) is not None]
        for row in filter(table.is_data, table.rows()):
            try:
                self._add(table.name, row, *map(row.cell, places))
            except ValueError as error:
                raise BadInputError(f"{table.place(row)}: {error}") from error

    def joined_to(self, others: LabelledCases) -> LabelledCases:
        """`others` and these cases. It has no `questions`, since each row holds its own."""
        if not (self.entries or others.cases):
            files = ", ".join(self.files)
            raise BadInputError(f"no row of {files} has a label; fill in the column {LABEL!r}")
        asking = grouped(self.entries, lambda entry: id(entry.details.question))
        options = {
            key: LabelMatcher(
                as_system_one(same[0].details.question), self._map, [e.label for e in same]
            )
            for key, same in asking.items()
        }
        cases = [_case(entry, options[id(entry.details.question)]) for entry in self.entries]
        return LabelledCases(
            cases=[*others.cases, *cases],
            unlabelled=self._unfilled,
            notes=[*others.notes, *self._notes()],
        )

    def _add(self, file: str, row: Row, text: Any, label: Any, picked: Any, details: Any) -> None:
        reason = folded(cell_text(picked))
        if not (given := label_in(label)):
            self._unfilled += bool(cell_text(details))
            self._unfilled_random += reason == RANDOM
            return
        known = self._details(cell_text(details), file)
        if reason not in (reasons := (RANDOM, FLAGGED, DISPUTED)):
            raise ValueError(f"{PICKED!r} must be one of {listed(reasons)}, as it was exported")
        state = from_cell(text, known.form)
        self.entries.append(_SheetRow(file, row.number, state, given, reason, known))

    def _details(self, text: str, file: str) -> _Details:
        try:
            fields = json.loads(text)
            check_version(fields.get("version"), VERSION, Path(file))
            question = (details := validated(_Details, fields)).question
            shown_options(as_system_one(question))
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ValueError(damaged_details(error if text else "it is empty")) from error
        return replace(details, question=self._questions.setdefault(json.dumps(question), question))

    def _notes(self) -> Iterator[str]:
        if self._unfilled_random:
            drawn = self._unfilled_random + sum(entry.picked == RANDOM for entry in self.entries)
            yield (
                f"{self._unfilled_random:,} of {drawn:,} random rows have no label. If they were "
                "skipped for being hard, figures and promises are too hopeful."
            )
        if changed := [e for e in self.entries if digest(e.state) != e.details.state_hash]:
            yield (
                f"Rows whose text is not as it was captured: {len(changed):,}, of which the first "
                f"is row {changed[0].row}. They are read as they are now."
            )


def _case(entry: _SheetRow, options: LabelMatcher) -> Case:
    name, key, question = entry.details.id, entry.details.key, entry.details.question
    names = shown_options(as_system_one(question))
    # A person may copy an answer that the sheet shows in quotes.
    shown = {to_cell(text)[0]: key for key, text in names.items()} if entry.label[0] == '"' else {}
    shown |= {text: option for option, text in names.items()}
    try:
        expected = shown[entry.label] if entry.label in shown else options.key_for(entry.label)
        asked = {"questions": {key: question}, "expected": {key: expected}}
        record = asked if "type" in question else question | {"expected": expected}
        request, labels = parse_case(record | {"state": entry.state}, name)
    except ValueError as error:
        raise BadInputError(f"{entry.file}, row {entry.row}: {error}") from error
    return Case(
        id=name,
        file=entry.file,
        row=entry.row,
        request=request,
        labels=[replace(label, question=question) for label in labels],
        picked=None if entry.picked == RANDOM else entry.picked,
    )


def damaged_details(cause: object) -> str:
    return f"its {DETAILS!r} is not as it was exported ({cause}); restore it, or empty its label"
