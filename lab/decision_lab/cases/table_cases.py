"""Cases in tables. Each row becomes the same request that `DecisionClient` would send."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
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
        self._rows: list[tuple[Case, dict[str, str]]] = []
        """Each case, still without labels, and the text in each question's label column."""
        self._sent: dict[str, dict[str, Any]] = {}
        """The questions, which all requests share. `finish` fills it in."""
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
        for row in filter(table.is_data, table.rows()):
            try:
                texts = {
                    key: text for key, at in places.items() if (text := label_in(row.cell(at)))
                }
                family, group = _value(row, family_at), _value(row, group_at)
            except ValueError as error:
                raise BadInputError(f"{table.place(row)}: {error}") from error
            if (state := reader.state(row)) is None:
                self._without_state.append(table.place(row))
                continue
            reason = folded(_value(row, picked_at) or "")
            case = Case(
                id=str(len(self._rows) + 1),
                file=table.name,
                counted_as=table.counted_as,
                row=row.number,
                request={"state": state, "questions": self._sent},
                labels=(),
                family=family,
                group=group,
                picked=reason if reason in (FLAGGED, DISPUTED) else None,
            )
            self._rows.append((case, texts))

    def finish(self) -> LabelledCases:
        if self._without_state:
            log.warning(f"{self._without_state[0]}: it has no text, so it is left out")
        asked = self._asked
        questions = named_questions(
            self._choice_of_labels(asked) if isinstance(asked, str) else asked
        )
        self._sent.update({key: question.to_json() for key, question in questions.items()})
        labels = self._labels()
        cases = [
            replace(case, labels=[labels[key, texts[key]] for key in questions if key in texts])
            for case, texts in self._rows
        ]
        self._warn_of_swallowed_rows({text for _, text in labels})
        notes = [*self._notes(cases), *self._merges(labels)]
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
        texts = [self._map.renamed(text) for _, own in self._rows for text in own.values()]
        if not texts and self._need_labels:
            raise BadInputError(f"there is no labelled case in {', '.join(self.files)}")
        found = labels_found(texts)
        if joined := several_in(found):
            first = next(
                case for case, own in self._rows if joined in map(self._map.renamed, own.values())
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

    def _labels(self) -> dict[tuple[str, str], Label]:
        """The label that each text in each question's column stands for."""
        first: dict[tuple[str, str], Case] = {}
        for case, texts in self._rows:
            for pair in texts.items():
                first.setdefault(pair, case)
        options = {
            key: LabelMatcher(question, self._map, [text for its, text in first if its == key])
            for key, question in self._sent.items()
        }
        self._map.require_known(options.values())
        labels = {}
        for (key, text), case in first.items():
            try:
                expected = options[key].key_for(text)
            except ValueError as error:
                question = f"question {key!r}: " if len(self._sent) > 1 else ""
                raise BadInputError(f"{case.place}: {question}{error}") from error
            labels[key, text] = Label(
                key=key, question=self._sent[key], options=options[key].keys, expected=expected
            )
        return labels

    def _warn_of_swallowed_rows(self, labels: set[str]) -> None:
        """In a CSV, two stray quotes make one well-formed cell of all that is between them."""
        for case, _ in self._rows:
            if isinstance(case.state, str) and "\n" in case.state:
                for line in case.state.split("\n")[:-1]:
                    for cells in (line.split(delimiter) for delimiter in ",;\t|"):
                        if len(cells) > 1 and labels.intersection(cells):
                            log.warning(
                                f"{case.place}: its text holds {line[-60:]!r}, which looks like "
                                "a row of its own. If it is one, a stray quote has joined rows."
                            )
                            return

    def _merges(self, labels: dict[tuple[str, str], Label]) -> Iterator[str]:
        unasked = [pair for pair in sorted(labels) if not self._map.targets(pair[1])]
        alike = grouped(unasked, lambda pair: (pair[0], labels[pair].expected)).values()
        if merged := [listed([text for _, text in same]) for same in alike if len(same) > 1]:
            yield f"Read as one label: {'; '.join(merged)}."

    def _notes(self, cases: Sequence[Case]) -> Iterator[str]:
        if self._without_state:
            yield f"Rows left out because they have no text: {len(self._without_state):,}."
        labelled = [case for case in cases if case.labels]
        counts = Counter(label.key for case in labelled for label in case.labels)
        for key in self._sent:
            if missing := len(labelled) - counts[key]:
                yield (
                    f"“{key}” has no label in {missing:,} of {len(labelled):,} rows, "
                    "where it is asked but not scored."
                )
        if self._has_groups:
            groups = len({case.group or number for number, case in enumerate(labelled)})
            yield (
                f"Rows with the same group count as one piece of evidence: {len(labelled):,} rows "
                f"make {groups:,}."
            )


def _value(row: Row, column: int | None) -> str | None:
    return None if column is None else tidy(cell_text(row.cell(column))) or None
