"""A table together with the columns that are added to it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from decision_client.questions import ONLY_QUESTION
from decision_lab.asking.verdicts import NO_TEXT, Asked, Failure, Result
from decision_lab.prediction.source import SourceTable
from decision_lab.tables.names import column_key
from decision_lab.tables.table import Row
from decision_lab.tables.values import as_text
from decision_lab.text import printable

_FOR_EACH_QUESTION = {"answer": str, "probability": float, "needs_review": bool, "actionable": bool}
_LONGEST_ERROR = 500


@dataclass
class Tally:
    answered: int = 0
    to_review: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    """By code."""
    examples: dict[str, str] = field(default_factory=dict)
    unbacked: Counter[str] = field(default_factory=Counter)
    """By question: the unflagged answers that no promise backs."""

    @property
    def failed(self) -> int:
        return self.errors.total() - self.errors[NO_TEXT.code]


class LabelledTable:
    def __init__(self, source: SourceTable, asked: Asked) -> None:
        self.source, self.table, self._asked = source, source.table, asked
        self.added = _added_columns(list(asked.questions), self.table.columns)
        """Each added column's name and type."""
        self.tally = Tally()

    def rows(self, result_of: Callable[[Row, Any], Result]) -> Iterator[tuple[Row, list[Any]]]:
        """Every row with its added cells, of which a blank row has none."""
        for row in self.table.rows():
            if not self.table.is_data(row):
                yield row, []
                continue
            state = self.source.reader.state(row)
            yield row, self._cells(row, NO_TEXT if state is None else result_of(row, state))

    def own_cells(self, row: Row) -> list[Any]:
        """As many for every row, so that the added cells line up."""
        width = self.source.shape.width
        return [*row.cells[:width], *[None] * (width - len(row.cells))]

    def field_names(self) -> list[str]:
        """For the kinds of file in which every column needs a name of its own."""
        given = [as_text(cell) for cell in self.own_cells(self.table.header)]
        taken, names = {*given, *self.added}, dict[str, None]()
        for at, name in enumerate(given, 1):
            if not name or name in names:
                stem = f"{name or 'column'}_"
                name = next(free for n in count(at) if (free := f"{stem}{n}") not in taken)
                taken.add(name)
            names[name] = None
        return [*names, *self.added]

    def summary(self, out: str) -> str:
        tally = self.tally
        lines = [
            f"{tally.answered + tally.errors.total():,} rows: {tally.answered:,} answered "
            f"({tally.to_review:,} to review) and {tally.errors.total():,} not, in {out}",
            f"  Added columns: {', '.join(self.added)}",
            *(f"  {n:,} {code}, {tally.examples[code]}" for code, n in tally.errors.most_common()),
        ]
        if tally.unbacked:
            which = f" to {', '.join(tally.unbacked)}" if len(self._asked.questions) > 1 else ""
            lines.append(
                f"  No promise backs {tally.unbacked.total():,} of the unflagged answers{which}, "
                "so they are not actionable. Calibrate or train with --target-accuracy."
            )
        return "\n".join(map(printable, lines))

    def _cells(self, row: Row, result: Result) -> list[Any]:
        if isinstance(result, Failure):
            self.tally.errors[result.code] += 1
            example = f"first at {self.table.place(row)}: {result.message}"
            self.tally.examples.setdefault(result.code, example)
            error = printable(f"{result.code}: {result.message}")[:_LONGEST_ERROR]
            return [*[None, None, True, False] * len(self._asked.questions), error]
        self.tally.answered += 1
        self.tally.to_review += any(verdict.needs_review for verdict in result.values())
        cells: list[Any] = []
        for name, verdict in result.items():
            probability = round(float(max(verdict.probabilities.values())), 6)
            flags = [verdict.needs_review, verdict.actionable]
            cells += [self._asked.answer(name, verdict), probability, *flags]
            if not any(flags):
                self.tally.unbacked[name] += 1
        return [*cells, None]


def _added_columns(questions: Sequence[str], own: Sequence[str]) -> dict[str, type]:
    """If the table has one of the names already, all of them get the same number."""
    prefixes = [""] if questions == [ONLY_QUESTION] else [f"{name}_" for name in questions]
    added = {p + name: kind for p in prefixes for name, kind in _FOR_EACH_QUESTION.items()}
    added["error"] = str
    taken, suffix, numbers = {column_key(name) for name in own}, "", count(2)
    while any(column_key(name + suffix) in taken for name in added):
        suffix = f"_{next(numbers)}"
    return {name + suffix: kind for name, kind in added.items()}


Rows = Iterator[tuple[Row, list[Any]]]
