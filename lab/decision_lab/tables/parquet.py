"""Reads Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from decision_lab.errors import BadInputError
from decision_lab.installed import require
from decision_lab.tables.header import Wanted
from decision_lab.tables.table import Row, Table

_BATCH_ROWS, _BUFFER_BYTES = 1024, 1 << 20


def parquet_table(name: str, data: IO[bytes], wanted: Wanted) -> Table:
    require("reading Parquet", "parquet", "pyarrow")
    from pyarrow.parquet import ParquetFile

    with _reading(name):
        file = ParquetFile(data, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        header = Row(0, file.schema_arrow.names)
    if not wanted.named_in(header.cells):
        raise wanted.not_found(name, [header])

    def rows() -> Iterator[Row]:
        done = 0
        with _reading(name):
            for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
                for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    yield Row(done := done + 1, cells)

    return Table(
        name=name,
        kind="parquet",
        header=header,
        rows=rows,
        row_count=file.metadata.num_rows,
        schema=file.schema_arrow,
    )


@contextmanager
def _reading(name: str) -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except (ArrowException, OSError, ValueError, OverflowError) as error:
        raise BadInputError(f"{name} cannot be read as Parquet: {error}") from error
