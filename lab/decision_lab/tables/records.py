"""Reads tables whose rows are objects: JSON files, and the rows and data frames of Python."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import IO, Any, Literal

from decision_client.values import python_value
from decision_core.unique_keys import RepeatedKey, unique_keys
from decision_lab.errors import BadInputError
from decision_lab.tables.header import Wanted
from decision_lab.tables.table import Row, Table

_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]\ufeff\x1a\x1e]*")
_WHOLE_OBJECT = re.compile(r"[\s\ufeff\x1e]*\{.*\}\s*")
_DECODER = json.JSONDecoder(object_pairs_hook=unique_keys)
_MOST_CHARACTERS, _MOST_FIELDS, _DEEPEST = 500_000_000, 16_384, 100

#: Each object, with its row's number.
Records = Iterable[tuple[int, dict[str, Any]]]


def json_table(name: str, text: IO[str], wanted: Wanted) -> Table:
    """JSON Lines is streamed. One array, or objects that span lines, is held in memory."""
    return _table(name, "jsonl", partial(_json_records, name, text), wanted)


def python_table(data: Any, wanted: Wanted) -> Table:
    """From rows or a data frame. Rows count from 1, and only a named index is a column."""
    if hasattr(type(data), "iter_rows"):  # Polars
        return _frame_table(data.columns, data.iter_rows(), wanted)
    if hasattr(data, "columns") and hasattr(data, "itertuples"):  # pandas
        if named := [name for name in data.index.names if name and name not in data.columns]:
            data = data.reset_index(named)
        return _frame_table(data.columns, data.itertuples(index=False, name=None), wanted)
    if hasattr(data, "to_frame"):
        raise BadInputError('the data is one column; give a data frame, as in tickets[["text"]]')
    if not isinstance(data, Iterable):
        kind = type(data).__name__
        raise BadInputError(f"the data must be a path, rows or a data frame, and is a {kind}")
    records = []
    for number, row in enumerate(data, 1):
        if not isinstance(row, Mapping):
            raise BadInputError(
                f"row {number} is a {type(row).__name__}, and each row must be a mapping, "
                "such as {'text': 'It is late.'}"
            )
        records.append((number, {str(key): python_value(cell) for key, cell in row.items()}))
    return _table("the data", "python", lambda: records, wanted)


def _frame_table(columns: Iterable[Any], cells: Iterable[Any], wanted: Wanted) -> Table:
    name, header = "the data frame", Row(0, [str(column) for column in columns])
    if not wanted.named_in(header.cells):
        raise wanted.not_found(name, [header])
    rows = [Row(number, python_value(row)) for number, row in enumerate(cells, 1)]
    return Table(name=name, kind="python", header=header, rows=rows.__iter__, row_count=len(rows))


def _table(
    name: str, kind: Literal["jsonl", "python"], records: Callable[[], Records], wanted: Wanted
) -> Table:
    """The columns are the fields of all records, so this reads them once through."""
    fields: dict[str, None] = {}
    count, holds_requests = 0, False
    for number, record in records():
        count += 1
        holds_requests = holds_requests or _is_request(record)
        fields.update(dict.fromkeys(record))
        if len(fields) > _MOST_FIELDS:
            raise BadInputError(f"{name}, line {number}: there are over {_MOST_FIELDS:,} fields")
    header = Row(1, list(fields))
    if not holds_requests and not wanted.named_in(header.cells):
        raise wanted.not_found(name, [header])

    def rows() -> Iterator[Row]:
        for number, record in records():
            yield Row(number, [record.get(field) for field in fields], record)

    return Table(
        name=name,
        kind=kind,
        header=header,
        rows=rows,
        row_count=count,
        holds_requests=holds_requests,
    )


def _is_request(record: dict[str, Any]) -> bool:
    if isinstance(record.get("decision"), dict):
        record = record | record["decision"]
    return "state" in record and (
        isinstance(record.get("questions"), dict)
        or isinstance(record.get("question"), dict)
        or ("question" in record and "options" in record)
    )


def _json_records(name: str, stream: IO[str]) -> Records:
    stream.seek(0)
    is_json_lines = False
    for number, line in enumerate(iter(partial(stream.readline, _MOST_CHARACTERS), ""), 1):
        is_json_lines = is_json_lines or bool(_WHOLE_OBJECT.fullmatch(line))
        if is_json_lines or line.isspace():
            yield from _objects(name, line, number)
            continue
        text = line + stream.read(_MOST_CHARACTERS - len(line))
        if stream.read(1):
            raise BadInputError(
                f"{name} has over {_MOST_CHARACTERS:,} characters; put each object on one line"
            )
        yield from _objects(name, text, number)
        if line.lstrip().startswith("[") and not text.rstrip("\x1a \t\n").endswith("]"):
            raise BadInputError(f"{name}, line {number}: the array that starts here does not end")


def _objects(name: str, text: str, line: int) -> Records:
    """Decodes the objects one at a time, to know the line on which each starts."""
    start = end = 0
    while (gap := _BETWEEN_OBJECTS.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            record, end = _DECODER.raw_decode(text, start)
            if not isinstance(record, dict):
                raise ValueError("it is not a JSON object")
            if text.count("{", start, end) + text.count("[", start, end) > _DEEPEST:
                _check_depth(record, _DEEPEST)
        except json.JSONDecodeError as error:
            problem = f"it is not valid JSON ({error.msg})"
        except RepeatedKey as error:
            problem = f"the key {error.key!r} stands twice"
        except RecursionError:
            problem = f"it is nested more than {_DEEPEST} levels deep"
        except ValueError as error:
            problem = str(error)
        else:
            yield line, record
            continue
        raise BadInputError(f"{name}, line {line}: {problem}")


def _check_depth(value: Any, levels: int) -> None:
    if isinstance(value, dict | list):
        if not levels:
            raise RecursionError
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, levels - 1)
