"""Opens a table. A file's first bytes say what kind it is, whatever it is called."""

import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import IO

from decision_lab.errors import BadInputError
from decision_lab.files.encodings import encoding_of
from decision_lab.files.io import open_bytes, source_name, starts_with, unpacked
from decision_lab.tables.delimited import delimited_table
from decision_lab.tables.header import Wanted
from decision_lab.tables.options import Data
from decision_lab.tables.parquet import parquet_table
from decision_lab.tables.records import json_table, python_table
from decision_lab.tables.table import Table
from decision_lab.tables.workbook import workbook_table

_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1\x15"
_JSON_START = re.compile(r'[\s\[\ufeff\x1e]*\{\s*"')
_MB = 1_000_000
#: A workbook's sheet is held in memory, whatever the caller does with its rows.
_MAX_WORKBOOK_MB = 500
#: The limits of a caller that keeps all the rows.
MOST_MB, _MOST_ROWS = 500, 1_000_000


@contextmanager
def open_table(
    source: Data,
    wanted: Wanted | None = None,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    stream: IO[bytes] | None = None,
    max_mb: int | None = None,
) -> Iterator[Table]:
    """Opens a path, "-" for standard input, rows or a data frame.

    With `stream`, the bytes come from there, and `source` is only their name. `max_mb` limits a
    file's unpacked size, for a caller that keeps all the rows.
    """
    wanted = wanted or Wanted()
    if not isinstance(source, str | os.PathLike):
        yield python_table(source, wanted)
        return
    name = source_name(path := os.fspath(source))
    with ExitStack() as stack:
        try:
            data = stack.enter_context(unpacked(stream or stack.enter_context(open_bytes(path))))
            _check_size(name, data, max_mb)
            if starts_with(data, _OLD_EXCEL):
                raise BadInputError(
                    f"{name} is an old or encrypted workbook; save it as plain xlsx or CSV"
                )
            if starts_with(data, _ZIP):
                table = workbook_table(name, data, wanted, sheet)
            elif starts_with(data, _PARQUET) or name.lower().endswith(".parquet"):
                table = parquet_table(name, data, wanted)
            else:
                encoding = encoding_of(data, name, encoding)
                text = stack.enter_context(io.TextIOWrapper(data, encoding, newline=""))
                table = replace(_text_table(name, text, wanted), encoding=encoding)
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise BadInputError(f"cannot read {name}: {cause}") from error
        except BadInputError as error:
            if " " in path and isinstance(error.__cause__, OSError):  # perhaps a text, from Python
                error.add_note("A string is a file's path. Give texts as rows: [{'text': ...}]")
            raise
        yield replace(table, gzipped=isinstance(data, gzip.GzipFile))


def check_fits_memory(table: Table, rows: int) -> None:
    """`rows` counts this table's, and those that were read before it."""
    if rows > _MOST_ROWS:
        raise BadInputError(
            f"{table.name} brings the rows to {rows:,}, and the limit is {_MOST_ROWS:,}; "
            "use a part of them"
        )


def _check_size(name: str, data: IO[bytes], max_mb: int | None) -> None:
    if starts_with(data, _ZIP):
        # If it is no archive, the workbook's reader says so.
        with suppress(zipfile.BadZipFile, NotImplementedError), zipfile.ZipFile(data) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_WORKBOOK_MB * _MB:
                raise BadInputError(
                    f"{name} holds over {_MAX_WORKBOOK_MB} MB once it is unzipped, the limit for "
                    "a workbook; save the sheet as CSV"
                )
    elif max_mb:
        data.seek(max_mb * _MB)
        if data.read(1):
            raise BadInputError(
                f"{name} holds over {max_mb} MB, the limit of this command; use a part of it"
            )


def _text_table(name: str, text: io.TextIOWrapper, wanted: Wanted) -> Table:
    start = text.read(1 << 16)
    if not start.strip() and not text.read(1):
        raise BadInputError(f"{name} is empty")
    if _JSON_START.match(start) or name.lower().removesuffix(".gz").endswith((".jsonl", ".json")):
        text.seek(0)
        text.reconfigure(newline=None)
        return json_table(name, text, wanted)
    return delimited_table(name, text, wanted)
