"""Cases in tables. Each row becomes the same request that `DecisionClient` would send."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from decision_client import ConfigurationError
from decision_client.questions import ONLY_QUESTION, Choice, Question
from decision_core.limits import MAX_OPTIONS
from decision_lab.cases.case import DISPUTED, FLAGGED, Case, Label, LabelledCases
from decision_lab.cases.labels import LabelMap, LabelMatcher, label_in, labels_found, several_in
from decision_lab.cases.sheet_cases import PICKED
from decision_lab.errors import BadInputError
from decision_lab.grouping import grouped
from decision_lab.progress import log
from decision_lab.tables.cells import cell_text
from decision_lab.tables.header import Wanted
from decision_lab.tables.names import column_key, folded, listed, tidy
from decision_lab.tables.options import Questions, TableOptions, named_questions
from decision_lab.tables.states import FAMILY, GROUP, LABEL, StateReader
from decision_lab.tables.table import Row, Table


@dataclass(frozen=True, slots=True)
class _TableRow:
    file: str
    counted_as: str
    row: int
    state: Any
    labels: dict[str, str]
    family: str | None
    group: str | None
    picked: str | None

    @property
    def place(self) -> str:
        return f"{self.file}, {self.counted_as} {self.row}"


class _LabelColumns:
    """Says which column holds the labels of which question."""

    def __init__(self, flags: Sequence[str], questions: Sequence[str]) -> None:
        """`questions` are the questions' names, and empty for a single one with no name."""
        self._named: dict[str, str] = {}
        keys = questions or [ONLY_QUESTION]
        for flag in dict.fromkeys(flags):
            key, _, column = flag.partition("=")
            if key not in questions or not column:
                if len(keys) > 1:
                    raise ConfigurationError(
                        f"--label-column {flag!r} must be QUESTION=COLUMN, "
                        f"with one of the questions {listed(keys)}"
                    )
                key, column = keys[0], flag
            if key in self._named:
                raise ConfigurationError(
                    f"--label-column gives one question both {self._named[key]!r} and {column!r}; "
                    "for several label columns, put a question for each in a --questions file"
                )
            self._named[key] = column
        fallback = [LABEL] if len(keys) == 1 else []
        self._defaults = {
            key: [key, *fallback] if questions else fallback
            for key in keys
            if key not in self._named
        }

    def wanted(self, text: Sequence[str], *, required: bool) -> Wanted:
        defaults = [name for names in self._defaults.values() for name in names]
        one_of = defaults if required and not self._named else []
        flags = "--text-column and --label-column" if text else "--label-column"
        return Wanted([*text, *self._named.values()], one_of, flags)

    def places(self, table: Table, text: Sequence[str]) -> dict[str, int]:
        """Each question's column. A question that has none is left out."""
        places: dict[str, int] = {}
        for key, names in (self._defaults | {k: [n] for k, n in self._named.items()}).items():
            for name in names:
                if key not in places and (at := table.find(name)) is not None:
                    if column_key(name) in map(column_key, text):
                        raise BadInputError(f"{name!r} cannot be both a text and a label column")
                    places[key] = at
        return places


class TableCases:
    """Gathers the rows of every file first, since the options may come from their labels."""

    def __init__(self, questions: Questions, options: TableOptions, need_labels: bool) -> None:
        self.files: list[str] = []
        self._asked, self._options, self._need_labels = questions, options, need_labels
        self._names = list(named_questions(questions)) if isinstance(questions, Mapping) else []
        self._columns = _LabelColumns(options.label_columns, self._names)
        self._map = LabelMap(options.label_mappings)
        self._entries: list[_TableRow] = []
        self._without_state: list[str] = []
        self._has_groups = False

    @property
    def wanted(self) -> Wanted:
        return self._columns.wanted(self._options.text_columns, required=self._need_labels)

    def add(self, table: Table) -> None:
        self.files.append(table.name)
        places = self._columns.places(table, self._options.text_columns)
        family_at = self._column(table, self._options.slice_column, FAMILY, places)
        group_at = self._column(table, self._options.group_column, GROUP, places)
        self._has_groups |= group_at is not None
        taken = [table.columns[at] for at in (*places.values(), group_at) if at is not None]
        reader = StateReader(table, self._options, [*taken, *(self._names or [ONLY_QUESTION])])
        # A review sheet that has lost its details is a plain table, and still no fair sample.
        was_sheet = Wanted(("question", "options", PICKED)).named_in(table.header.cells)
        picked_at = table.find(PICKED) if was_sheet else None
        counted_as = "line" if table.kind == "jsonl" else "row"
        for row in filter(table.is_data, table.rows()):
            try:
                labels = {
                    key: text for key, at in places.items() if (text := label_in(row.cell(at)))
                }
                family, group = _value(row, family_at), _value(row, group_at)
            except ValueError as error:
                raise BadInputError(f"{table.place(row)}: {error}") from error
            if (state := reader.state(row)) is None:
                self._without_state.append(table.place(row))
                continue
            reason = folded(_value(row, picked_at) or "")
            picked = reason if reason in (FLAGGED, DISPUTED) else None
            entry = _TableRow(
                table.name, counted_as, row.number, state, labels, family, group, picked
            )
            self._entries.append(entry)

    def finish(self) -> LabelledCases:
        if self._without_state:
            log.warning(f"{self._without_state[0]}: it has no text, so it is left out")
        asked = self._asked
        questions = named_questions(
            self._choice_of_labels(asked) if isinstance(asked, str) else asked
        )
        sent = {key: question.to_json() for key, question in questions.items()}
        labels = self._labels(sent)
        cases = [
            Case(
                id=str(number),
                file=entry.file,
                counted_as=entry.counted_as,
                row=entry.row,
                request={"state": entry.state, "questions": sent},
                labels=[labels[key, entry.labels[key]] for key in sent if key in entry.labels],
                family=entry.family,
                group=entry.group,
                picked=entry.picked,
            )
            for number, entry in enumerate(self._entries, 1)
        ]
        self._warn_of_swallowed_rows({text for _, text in labels})
        notes = [*self._notes(questions), *self._merges(labels)]
        return LabelledCases(cases=cases, questions=questions, notes=notes)

    def _column(
        self, table: Table, named: str | None, default: str, labels: dict[str, int]
    ) -> int | None:
        if named:
            if (at := table.find(named)) is None:
                flag = "--slice-column" if default == FAMILY else "--group-column"
                raise Wanted([named], flags=flag).not_found(table.name, [table.header])
            return at
        if default in map(
            column_key, (*self._options.text_columns, *self._options.ignored_columns)
        ):
            return None
        return None if (at := table.find(default)) in labels.values() else at

    def _choice_of_labels(self, wording: str) -> Question[Any]:
        texts = [self._map.renamed(text) for e in self._entries for text in e.labels.values()]
        if not texts and self._need_labels:
            raise BadInputError(f"there is no labelled case in {', '.join(self.files)}")
        found = labels_found(texts)
        if joined := several_in(found):
            first = next(
                e for e in self._entries if joined in map(self._map.renamed, e.labels.values())
            )
            raise BadInputError(
                f"{first.place}: {joined[:80]!r} looks like several labels; give each a column and "
                "a yes-or-no question, pick one with --map-label, or name the options with --option"
            )
        if not texts:
            raise ConfigurationError(
                "--question needs its --option flags, --level flags or --yes-no"
            )
        if not 2 <= len(found) <= MAX_OPTIONS:
            raise BadInputError(
                f"a question needs 2 to {MAX_OPTIONS} options, and this has {len(found)} "
                f"({listed(found, 4)}); check --label-column, or name each with --option"
            )
        log.info(f"Options, in this order: {listed(found)}")
        return Choice(wording, found)

    def _labels(self, sent: dict[str, dict[str, Any]]) -> dict[tuple[str, str], Label]:
        """The label that each text in each question's column stands for."""
        first: dict[tuple[str, str], _TableRow] = {}
        for entry in self._entries:
            for pair in entry.labels.items():
                first.setdefault(pair, entry)
        options = {
            key: LabelMatcher(question, self._map, [text for its, text in first if its == key])
            for key, question in sent.items()
        }
        self._map.require_known(options.values())
        labels = {}
        for (key, text), entry in first.items():
            try:
                expected = options[key].key_for(text)
            except ValueError as error:
                question = f"question {key!r}: " if len(sent) > 1 else ""
                raise BadInputError(f"{entry.place}: {question}{error}") from error
            labels[key, text] = Label(
                key=key, question=sent[key], options=options[key].keys, expected=expected
            )
        return labels

    def _warn_of_swallowed_rows(self, labels: set[str]) -> None:
        """In a CSV, two stray quotes make one well-formed cell of all that is between them."""
        for entry in self._entries:
            if isinstance(entry.state, str) and "\n" in entry.state:
                for line in entry.state.split("\n")[:-1]:
                    for cells in (line.split(delimiter) for delimiter in ",;\t|"):
                        if len(cells) > 1 and labels.intersection(cells):
                            log.warning(
                                f"{entry.place}: its text holds {line[-60:]!r}, which looks like "
                                "a row of its own. If it is one, a stray quote has joined rows."
                            )
                            return

    def _merges(self, labels: dict[tuple[str, str], Label]) -> Iterator[str]:
        unasked = [pair for pair in sorted(labels) if not self._map.targets(pair[1])]
        alike = grouped(unasked, lambda pair: (pair[0], labels[pair].expected)).values()
        if merged := [listed([text for _, text in same]) for same in alike if len(same) > 1]:
            yield f"Read as one label: {'; '.join(merged)}."

    def _notes(self, questions: dict[str, Question[Any]]) -> Iterator[str]:
        if self._without_state:
            yield f"Rows left out because they have no text: {len(self._without_state):,}."
        labelled = [entry for entry in self._entries if entry.labels]
        counts = Counter(key for entry in labelled for key in entry.labels)
        for key in questions:
            if missing := len(labelled) - counts[key]:
                yield (
                    f"“{key}” has no label in {missing:,} of {len(labelled):,} rows, "
                    "where it is asked but not scored."
                )
        if self._has_groups:
            groups = len({entry.group or number for number, entry in enumerate(labelled)})
            yield (
                f"Rows with the same group count as one piece of evidence: {len(labelled):,} rows "
                f"make {groups:,}."
            )


def _value(row: Row, column: int | None) -> str | None:
    return None if column is None else tidy(cell_text(row.cell(column))) or None
