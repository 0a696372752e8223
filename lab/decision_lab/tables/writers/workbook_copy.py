"""Adds columns to one sheet of a workbook, and copies the rest of it byte for byte.

This edits the XML itself because no library keeps a user's workbook whole. openpyxl saves either
the formulas or their saved values, never both, so other programs would then read those cells as
empty. It also drops what it does not model, such as shapes. calamine only reads, and XlsxWriter
only makes new files.
"""

import posixpath
import re
import shutil
from collections.abc import Iterator
from itertools import chain
from typing import IO
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr
from zipfile import ZIP64_LIMIT, ZIP_DEFLATED, ZipFile

from decision_lab.errors import BadInputError
from decision_lab.tables.writers.extended import ExtendedTable, Rows
from decision_lab.tables.writers.sheet_xml import XmlRow, escaped_for_excel, letters, pieces

_RANGE = rb'(<(?:\w+:)?(?:%s)\s(?:[^>]*?\s)?ref="[A-Z]+(\d+):)([A-Z]+)(\d+")'
_GROWING = re.compile(_RANGE % b"table|autoFilter")
_MERGED = re.compile(_RANGE % b"mergeCell")
_DIMENSION = re.compile(_RANGE % b"dimension")
#: Allows for the added cells, since a zip entry must say beforehand that it may be huge.
_GROWTH = 50


class WorkbookCopy:
    def __init__(self, extended: ExtendedTable) -> None:
        self._source, self._header = extended, extended.table.header
        self._book = ZipFile(extended.original)
        try:
            [(_, workbook)] = self._related("", "/officeDocument")
            sheets = ElementTree.fromstring(self._book.read(workbook)).iterfind(".//{*}sheet")
            [sheet] = (s for s in sheets if s.get("name") == extended.table.sheet)
            [key] = (value for name, value in sheet.items() if name.endswith("}id"))
            self._sheet = dict(self._related(workbook, "/worksheet"))[key]
        except (KeyError, ValueError, ElementTree.ParseError) as error:  # such as ods or xlsb
            raise self._unusual() from error
        self.width = self._used_width()

    def write(self, rows: Rows, stream: IO[bytes]) -> None:
        tables = {part for _, part in self._related(self._sheet, "/table")}
        with ZipFile(stream, "w", ZIP_DEFLATED) as copy:
            for entry in self._book.infolist():
                name, huge = entry.filename, entry.file_size * _GROWTH > ZIP64_LIMIT
                with self._book.open(entry) as old, copy.open(name, "w", force_zip64=huge) as new:
                    if name == self._sheet:
                        new.writelines(self._extended_sheet(old, rows))
                    elif name in tables:
                        new.write(self._extended_table(old.read()))
                    else:
                        shutil.copyfileobj(old, new)

    def _related(self, part: str, kind: str) -> Iterator[tuple[str, str]]:
        """The id and the name of each part of this kind that `part` refers to."""
        folder, name = posixpath.split(part)
        if (listing := posixpath.join(folder, "_rels", f"{name}.rels")) in self._book.namelist():
            for link in ElementTree.fromstring(self._book.read(listing)):
                if link.get("Type", "").endswith(kind):
                    target = posixpath.join("/", folder, link.attrib["Target"])
                    yield link.attrib["Id"], posixpath.normpath(target).lstrip("/")

    def _used_width(self) -> int:
        """The last column in use, counting merged cells and formulas with no saved value."""
        from openpyxl.utils import column_index_from_string

        width, first, has_header = self._source.width, self._header.number, False
        with self._book.open(self._sheet) as sheet:
            for piece in pieces(sheet):
                if isinstance(piece, bytes):
                    for _, _, right, bottom in _MERGED.findall(piece):
                        if int(bottom[:-1]) >= first:
                            width = max(width, column_index_from_string(right.decode()))
                elif piece.number >= first:
                    width, has_header = (
                        max(width, piece.width()),
                        has_header or piece.number == first,
                    )
        if not has_header:
            raise self._unusual()
        return width

    def _extended_sheet(self, sheet: IO[bytes], rows: Rows) -> Iterator[bytes]:
        names = list(self._source.added)
        waiting = chain([(self._header, names)], ((row, added) for row, added in rows if added))
        due = next(waiting, None)
        for piece in pieces(sheet):
            if not isinstance(piece, XmlRow):
                yield _DIMENSION.sub(self._dimension, _GROWING.sub(self._grown, piece))
            elif due and piece.number == due[0].number:
                yield piece.extended(self.width, due[1], like_last=due[0] is self._header)
                due = next(waiting, None)
            else:
                yield piece.whole
        if due:
            raise self._unusual()

    def _extended_table(self, table: bytes) -> bytes:
        """Sorting an Excel table moves only its own columns, so the answers must be among them."""
        end = re.search(rb"</(\w+:|)tableColumns>", table)
        if not end or b'headerRowCount="0"' in table or _GROWING.sub(self._grown, table) == table:
            return table
        ids = [int(n) for n in re.findall(rb'tableColumn\s(?:[^>]*?\s)?id="(\d+)"', table)]
        added = [
            f'<{end[1].decode()}tableColumn id="{n}" name={quoteattr(escaped_for_excel(name))}/>'
            for n, name in enumerate(self._source.added, max(ids) + 1)
        ]
        table = table.replace(end[0], "".join(added).encode() + end[0])
        table = re.sub(rb'(?<=tableColumns count=")\d+', b"%d" % (len(ids) + len(added)), table)
        return _GROWING.sub(self._grown, table)

    def _grown(self, found: re.Match[bytes]) -> bytes:
        """A filter's or a table's range, with the added columns if they are next to it."""
        is_ours = int(found[2]) == self._header.number and found[3].decode() == letters(self.width)
        return found[1] + self._last_column() + found[4] if is_ours else found[0]

    def _dimension(self, found: re.Match[bytes]) -> bytes:
        last = max(found[3], self._last_column(), key=lambda name: (len(name), name))
        return found[1] + last + found[4]

    def _last_column(self) -> bytes:
        return letters(self.width + len(self._source.added)).encode()

    def _unusual(self) -> BadInputError:
        return BadInputError(
            f"{self._source.table.name} stores its rows in a way that cannot be added to; "
            "choose an --out that ends in .csv"
        )
