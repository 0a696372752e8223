"""What a caller gives to say where the data is, how to read it, and what to ask about it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from decision_client import ConfigurationError
from decision_client.questions import ONLY_QUESTION, Question
from decision_core.classifier import FIELD_TYPES
from decision_lab.tables.names import column_key, listed

JEVBENCH_FORMATS = ("semif", "system-one")
QUERY, CANDIDATE = "query", "candidate"


class DataFrame(Protocol):
    """A data frame of pandas or Polars, neither of which is imported here."""

    @property
    def columns(self) -> Any: ...


#: A file's path, rows or a data frame. Labelled cases may also come from a list of paths.
Data = (
    str
    | os.PathLike[str]
    | Iterable[Mapping[str, Any]]
    | DataFrame
    | Sequence[str | os.PathLike[str]]
)
#: One question, or several by name. For labelled cases it may be just the wording, and the labels
#: are then the options.
Questions = Question[Any] | Mapping[str, Question[Any]] | str


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How to read a table. Each field does what the command's flag of the same name does."""

    text_column: str | Sequence[str] = "text"
    """The column to ask about. Several columns are sent together, as one object."""
    other_columns: bool = False
    """Send all columns but the labels as one object, in place of `text_column`."""
    ignore_column: str | Sequence[str] = ()
    """Columns that `other_columns` leaves out."""
    field_type: Mapping[str, str] = field(default_factory=dict)
    """What a column holds, such as `{"zip": "category"}`, where its cells would mislead."""
    sheet: str | None = None
    """A workbook's sheet. Needed only if several have the wanted columns."""
    encoding: str | None = None
    """A text file's encoding. By default it is detected."""
    label_column: str | Sequence[str] | Mapping[str, str] | None = None
    """The column of labels, or one for each question, such as `{"team": "Queue"}`.

    By default it is the column named after the question, or `label`.
    """
    map_label: Mapping[str, str] | Sequence[str] = ()
    """The option that a label stands for, such as `{"hateful": "yes"}` or `["hateful=yes"]`."""
    skip_unlabelled: bool = False
    """Leave out rows that have no label, where they would be refused."""
    slice_column: str | None = None
    """The column by whose values a report splits its figures. By default it is `family`."""
    group_column: str | None = None
    """The column that marks related rows, which count as one. By default it is `group`."""
    query_column: str | Sequence[str] = ()
    """For a ranking: the query's column, or several for an object. By default it is `query`."""
    candidate_column: str | Sequence[str] = ()
    """For a ranking: the same for what is ranked. By default it is `candidate`."""
    jevbench_as: str = "semif"
    """The format in which JevBench's tasks are sent: `semif` or `system-one`."""

    def __post_init__(self) -> None:
        text = _as_list(self.text_column)
        if self.other_columns and text not in ([], ["text"]):
            raise ConfigurationError("give --text-column or --other-columns, and not both")
        if not (text or self.other_columns):
            raise ConfigurationError("--text-column names no column")
        columns = {"text": text, "query": self.query_columns, "candidate": self.candidate_columns}
        for flag, names in columns.items():
            if len({column_key(name) for name in names}) < len(names):
                raise ConfigurationError(f"--{flag}-column names a column twice: {listed(names)}")
        for name, kind in self.field_type.items():
            if kind not in FIELD_TYPES:
                raise ConfigurationError(
                    f"--field-type {name}={kind} must name one of {', '.join(FIELD_TYPES)}"
                )
        if self.jevbench_as not in JEVBENCH_FORMATS:
            raise ConfigurationError(
                f"--jevbench-as ({self.jevbench_as!r}) must be {' or '.join(JEVBENCH_FORMATS)}"
            )
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise ConfigurationError(
                f"--encoding {self.encoding!r} is not a known text encoding"
            ) from None

    @property
    def text_columns(self) -> list[str]:
        """Empty with `other_columns`."""
        return [] if self.other_columns else _as_list(self.text_column)

    @property
    def names_ranking_columns(self) -> bool:
        return bool(self.query_column or self.candidate_column)

    @property
    def query_columns(self) -> list[str]:
        return _as_list(self.query_column) or [QUERY]

    @property
    def candidate_columns(self) -> list[str]:
        return _as_list(self.candidate_column) or [CANDIDATE]

    @property
    def ignored_columns(self) -> list[str]:
        return _as_list(self.ignore_column)

    @property
    def label_columns(self) -> list[str]:
        """Each as COLUMN or QUESTION=COLUMN. Empty if none was named."""
        return _as_list(self.label_column)

    @property
    def label_mappings(self) -> list[str]:
        """Each as LABEL=OPTION."""
        return _as_list(self.map_label)


def named_questions(questions: Questions) -> dict[str, Question[Any]]:
    """The questions by name. A plain wording is refused, since it has no options."""
    named = questions if isinstance(questions, Mapping) else {ONLY_QUESTION: questions}
    checked = {name: each for name, each in named.items() if isinstance(each, Question)}
    if not checked or len(checked) < len(named):
        raise ConfigurationError(
            "questions must be a Choice, a Score or a YesNo, or a mapping of them by name, "
            "as load_questions gives"
        )
    return checked


def _as_list(value: str | Iterable[object] | None) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    if value is None:
        return []
    return [value] if isinstance(value, str) else [str(item) for item in value]
