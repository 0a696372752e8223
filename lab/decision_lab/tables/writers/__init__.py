"""Writes a table with its added columns, as the kind of file that its name says."""

import gzip
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, cast

from decision_client import ConfigurationError
from decision_lab.files.io import writing
from decision_lab.installed import require
from decision_lab.tables.writers.delimited import write_delimited
from decision_lab.tables.writers.extended import ExtendedTable, Rows
from decision_lab.tables.writers.records import write_json_lines, write_parquet
from decision_lab.tables.writers.workbook import check_fits_workbook, write_workbook

Writer = Callable[[ExtendedTable, Rows, IO[bytes]], None]
_TEXT_WRITERS: dict[str, Writer] = {
    ".csv": write_delimited,
    ".tsv": partial(write_delimited, tabs=True),
    ".jsonl": write_json_lines,
}
_WRITERS: dict[str, Writer] = {
    **_TEXT_WRITERS,
    **{f"{extension}.gz": writer for extension, writer in _TEXT_WRITERS.items()},
    ".xlsx": write_workbook,
    ".parquet": write_parquet,
}


def extension_of(out: str) -> str:
    """Refuses a name that says no kind of table, or one that cannot be written here."""
    extension = next((known for known in _WRITERS if out.lower().endswith(known)), None)
    if extension is None:
        raise ConfigurationError(f"--out ({out}) must end in one of {', '.join(_WRITERS)}")
    if extension == ".xlsx":
        require("writing xlsx", "evaluate", "openpyxl")
    if extension == ".parquet":
        require("writing Parquet", "parquet", "pyarrow")
    return extension


def check_writable(out: str, inputs: Iterable[str]) -> None:
    """Refuses a folder, an input or a place that cannot be written, before any work is done."""
    with writing(path := Path(out)):
        if out.endswith(("/", os.sep)) or path.is_dir():
            raise ConfigurationError(f"--out ({out}) is a folder; name a file")
        if path.exists() and any(Path(name).exists() and path.samefile(name) for name in inputs):
            raise ConfigurationError(f"--out ({out}) is one of the inputs; name another file")
        tempfile.TemporaryFile(dir=path.parent).close()


def check_fits(out: str, extended: ExtendedTable) -> None:
    """Refuses a measured table that is too large for this kind of file."""
    if extension_of(out) == ".xlsx":
        check_fits_workbook(extended)


def write_table(path: Path, extended: ExtendedTable, rows: Rows) -> None:
    """Writes straight to `path`, so give it a draft and not the user's file."""
    extension = extension_of(path.name)
    with writing(path), ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(path.open("wb"))
        if extension.endswith(".gz"):
            packed = gzip.GzipFile(path.name, "wb", compresslevel=6, fileobj=stream)
            stream = cast(IO[bytes], stack.enter_context(packed))
        _WRITERS[extension](extended, rows, stream)
