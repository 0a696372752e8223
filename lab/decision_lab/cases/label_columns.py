"""Says which column of a table holds the labels of which question."""

from collections.abc import Sequence

from decision_client import ConfigurationError
from decision_client.questions import ONLY_QUESTION
from decision_lab.errors import BadInputError
from decision_lab.tables.header import Wanted
from decision_lab.tables.names import column_key, listed
from decision_lab.tables.states import LABEL
from decision_lab.tables.table import Table


class LabelColumns:
    def __init__(self, flags: Sequence[str], questions: Sequence[str]) -> None:
        """`questions` are those of a question file, and none stands for --question."""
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
        fallback = [LABEL] * (len(keys) == 1)
        self._defaults = {
            key: [key] * bool(questions) + fallback for key in keys if key not in self._named
        }

    def wanted(self, text: Sequence[str], *, required: bool) -> Wanted:
        defaults = [name for names in self._defaults.values() for name in names]
        one_of = defaults if required and not self._named else []
        flags = "--text-column and --label-column" if text else "--label-column"
        return Wanted([*text, *self._named.values()], one_of, flags)

    def places(self, table: Table, text: Sequence[str]) -> dict[str, int]:
        """By question. One that has no column is left out."""
        places: dict[str, int] = {}
        for key, names in (self._defaults | {k: [n] for k, n in self._named.items()}).items():
            for name in names:
                if key not in places and (at := table.find(name)) is not None:
                    if column_key(name) in map(column_key, text):
                        raise BadInputError(f"{name!r} cannot be both a text and a label column")
                    places[key] = at
        return places
