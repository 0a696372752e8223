"""JSON Lines, and the same objects indented or in one array."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from decision_core.unique_keys import RepeatedKey, unique_keys
from decision_lab.errors import BadInputError
from decision_lab.tables.header import Wanted
from decision_lab.tables.table import Row, Table

_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff\x1a\x1e]*")
_CHUNK, _LONGEST_RECORD = 1 << 16, 1 << 26
_MOST_FIELDS, _DEEPEST = 16_384, 100


def json_table(name: str, text: IO[str], wanted: Wanted) -> Table:
    """Its columns are the fields of all records, so it reads the file once through."""
    fields: dict[str, None] = {}
    count, holds_requests = 0, False
    for line, record in _records(name, text):
        count += 1
        holds_requests = holds_requests or _is_request(record)
        fields.update(dict.fromkeys(record))
        if len(fields) > _MOST_FIELDS:
            raise BadInputError(f"{name}, line {line}: there are over {_MOST_FIELDS:,} fields")
    header = Row(1, list(fields))
    if not holds_requests and not wanted.named_in(header.cells):
        raise wanted.not_found(name, [header])

    def rows() -> Iterator[Row]:
        for line, record in _records(name, text):
            yield Row(line, [record.get(field) for field in fields], record)

    return Table(
        name=name,
        kind="jsonl",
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


def _records(name: str, stream: IO[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """With the line on which each starts."""
    stream.seek(0)
    decoder = json.JSONDecoder(object_pairs_hook=unique_keys)
    text, at, line = "", 0, 1
    while gap := _BETWEEN_RECORDS.match(text, at):
        line, at = line + gap[0].count("\n"), gap.end()
        try:
            record, end = decoder.raw_decode(text, at)
            if not isinstance(record, dict):
                raise ValueError("it is not a JSON object")
            if text.count("{", at, end) + text.count("[", at, end) > _DEEPEST:
                _check_depth(record, _DEEPEST)
        except json.JSONDecodeError as error:  # perhaps only because the rest is not read yet
            rest = text[at:]
            if len(rest) < _LONGEST_RECORD and (more := stream.read(max(_CHUNK, len(rest)))):
                text, at = rest + more, 0
                continue
            if not rest:
                return
            limit = f", or is over {_LONGEST_RECORD:,} characters" * (len(rest) >= _LONGEST_RECORD)
            problem = f"it is not valid JSON ({error.msg}){limit}"
        except RepeatedKey as error:
            problem = f"the key {error.key!r} stands twice"
        except RecursionError:
            problem = f"it is nested more than {_DEEPEST} levels deep"
        except ValueError as error:
            problem = str(error)
        else:
            yield line, record
            line, at = line + text.count("\n", at, end), end
            continue
        raise BadInputError(f"{name}, line {line}: {problem}")


def _check_depth(value: Any, levels: int) -> None:
    if isinstance(value, dict | list):
        if not levels:
            raise RecursionError
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, levels - 1)
