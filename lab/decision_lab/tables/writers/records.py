"""Writes JSON Lines and Parquet, in which every cell has a name."""

import math
from itertools import islice
from typing import IO, Any

from decision_lab.progress import log
from decision_lab.tables.cells import is_blank
from decision_lab.tables.writers.extended import ExtendedTable, Rows
from decision_lab.tables.writers.values import as_json, as_text

_GROUP_ROWS = 8192


def write_json_lines(extended: ExtendedTable, rows: Rows, stream: IO[bytes]) -> None:
    names = _names(extended)
    for row, added in rows:
        cells = row.record or dict(zip(names, extended.own_cells(row), strict=False))
        own = {name: _finite(cell) for name, cell in cells.items()}
        record = {**own, **dict(zip(extended.added, added, strict=False))}
        stream.write(as_json(record).encode(errors="backslashreplace") + b"\n")


def write_parquet(extended: ExtendedTable, rows: Rows, stream: IO[bytes]) -> None:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    names, own = _names(extended), extended.table.schema
    kinds = [
        *(_one_kind(extended.kinds[at]) for at in range(extended.width)),
        *extended.added.values(),
    ]
    fields = [pyarrow.field(n, _arrow_type(kind)) for n, kind in zip(names, kinds, strict=True)]
    kept = 0 if own is None else len(own)
    schema = pyarrow.schema([*(own or ()), *fields[kept:]], own and own.metadata)
    blank = [None] * len(extended.added)
    with ParquetWriter(stream, schema) as writer:
        while group := list(islice(rows, _GROUP_ROWS)):
            records = ([*extended.own_cells(row), *(added or blank)] for row, added in group)
            columns = [
                list(map(_utf8, cells)) if at >= kept and kinds[at] is str else cells
                for at, cells in enumerate(zip(*records, strict=True))
            ]
            arrays = list(map(pyarrow.array, columns, schema.types))
            writer.write_table(pyarrow.Table.from_arrays(arrays, schema=schema))


def _names(extended: ExtendedTable) -> list[str]:
    if not all(is_blank(cell) for row in extended.table.above for cell in row.cells):
        log.warning(
            "The rows above the header are left out, since this kind of file has no place for them."
        )
    return extended.field_names()


def _finite(cell: Any) -> Any:
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell


def _utf8(cell: Any) -> str | None:
    return None if cell is None else as_text(cell).encode(errors="backslashreplace").decode()


def _one_kind(kinds: set[type]) -> type:
    if kinds == {int, float}:
        return float
    return next(iter(kinds)) if len(kinds) == 1 else str


def _arrow_type(kind: type) -> Any:
    import pyarrow

    names = {"int": "int64", "date": "date32", "datetime": "timestamp[us]", "time": "time64[us]"}
    return pyarrow.type_for_alias((names | {"float": "double"}).get(kind.__name__, kind.__name__))
