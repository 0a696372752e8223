"""Opens a table by what its bytes are, whatever the file is called."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

from decision_lab.errors import BadInputError
from decision_lab.files.encodings import encoding_of
from decision_lab.files.io import STDIN, source_name
from decision_lab.tables.delimited import delimited_table
from decision_lab.tables.header import Wanted
from decision_lab.tables.parquet import parquet_table
from decision_lab.tables.records import json_table
from decision_lab.tables.table import Table
from decision_lab.tables.workbook import workbook_table

_GZIP, _ZIP, _OLD_EXCEL, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
_JSON_START = re.compile(r'[\s\[\ufeff\x1e]*\{\s*"')
_MB = 1_000_000


@contextmanager
def open_table(
    source: str,
    wanted: Wanted | None = None,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    stream: IO[bytes] | None = None,
    max_mb: int | None = None,
) -> Iterator[Table]:
    """`source` is a path or "-". If the bytes come from `stream`, it is only their name.

    `max_mb` is for a caller that keeps the rows, and limits the unpacked size.
    """
    name, wanted = source_name(source), wanted or Wanted()
    with ExitStack() as stack:
        try:
            data = _seekable(source, stream, stack)
            if gzipped := _starts_with(data, _GZIP):
                data = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=data, mode="rb")))
            if max_mb and _is_over(data, max_mb * _MB):
                raise BadInputError(
                    f"{name} holds over {max_mb} MB, the limit of this command; use a part of it"
                )
            if _starts_with(data, _OLD_EXCEL):
                raise BadInputError(
                    f"{name} is an old or encrypted workbook; save it as plain xlsx or CSV"
                )
            if _starts_with(data, _ZIP):
                table = workbook_table(name, data, wanted, sheet)
            elif _starts_with(data, _PARQUET + b"\x15") or name.lower().endswith(".parquet"):
                table = parquet_table(name, data, wanted)
            else:
                table = _text_table(name, data, wanted, encoding_of(data, name, encoding), stack)
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise BadInputError(f"cannot read {name}: {cause}") from error
        yield replace(table, gzipped=gzipped)


def _seekable(source: str, stream: IO[bytes] | None, stack: ExitStack) -> IO[bytes]:
    """A table is read more than once, so what comes through a pipe is kept in a temporary file."""
    if stream is None and source != STDIN:
        stream = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
        if stream.seekable():
            return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream or sys.stdin.buffer, copy)
    return copy


def _starts_with(data: IO[bytes], mark: bytes) -> bool:
    data.seek(0)
    start = data.read(len(mark))
    data.seek(0)
    return start == mark


def _is_over(data: IO[bytes], limit: int) -> bool:
    if _starts_with(data, _ZIP):
        with suppress(zipfile.BadZipFile, NotImplementedError), zipfile.ZipFile(data) as archive:
            return sum(member.file_size for member in archive.infolist()) > limit
    data.seek(limit)
    return bool(data.read(1))


def _text_table(
    name: str, data: IO[bytes], wanted: Wanted, encoding: str, stack: ExitStack
) -> Table:
    text = stack.enter_context(io.TextIOWrapper(data, encoding, newline=""))
    start = text.read(1 << 16)
    if not start.strip() and not text.read(1):
        raise BadInputError(f"{name} is empty")
    if _JSON_START.match(start) or name.lower().removesuffix(".gz").endswith((".jsonl", ".json")):
        text.seek(0)
        text.reconfigure(newline=None)
        return replace(json_table(name, text, wanted), encoding=encoding)
    return replace(delimited_table(name, text, wanted), encoding=encoding)
