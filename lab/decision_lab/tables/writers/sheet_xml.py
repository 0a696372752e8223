"""A worksheet's XML, a row at a time, with every byte that is not changed left as it is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any
from xml.sax.saxutils import escape

_CHUNK = 1 << 16
_ROW = re.compile(rb"<(\w+:|)row(?=[\s/>])([^>]*?)(?:/>|>(.*?)</\1row\s*>)", re.S)
_CELL = re.compile(rb"<(\w+:|)c(?=[\s/>])([^>]*?)(?:/>|>(.*?)</\1c\s*>)", re.S)
_CONTENT = re.compile(rb"<(?:\w+:)?(?:f[\s/>]|v>[^<]|is>)")
_PLACE = re.compile(rb"""\sr=["']([A-Z]*)(\d+)""")
#: XML cannot hold these, and Excel would decode text that looks like its way to write them.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(frozen=True, slots=True)
class XmlRow:
    number: int
    prefix: bytes
    """Of the namespace, as in <x:row>."""
    attributes: bytes
    content: bytes
    whole: bytes

    def cells(self) -> Iterator[tuple[int, re.Match[bytes]]]:
        """With their columns, counted from 1."""
        from openpyxl.utils import column_index_from_string

        column = 0
        for cell in _CELL.finditer(self.content):
            place = _PLACE.search(cell[2])
            column = column_index_from_string(place[1].decode()) if place else column + 1
            yield column, cell

    def width(self) -> int:
        """Up to the last cell with a value or a formula."""
        return max((at for at, cell in self.cells() if _CONTENT.search(cell[0])), default=0)

    def extended(self, width: int, values: list[Any], *, like_last: bool = False) -> bytes:
        """With `values` after the first `width` columns, in place of any empty cells there."""
        cells = list(self.cells())
        before = [cell for at, cell in cells if at <= width]
        after = [
            cell[0] for at, cell in cells if at > width + len(values) and _PLACE.search(cell[2])
        ]
        style = like_last and before and re.search(rb'\ss="\d+"', before[-1][2])
        added = (
            self._cell(at, value, style[0].decode() if style else "")
            for at, value in enumerate(values, width + 1)
            if value is not None
        )
        attributes = re.sub(rb"""\sspans=["'][^"']*.""", b"", self.attributes)
        content = b"".join([*(cell[0] for cell in before), *added, *after])
        return b"<%srow%s>%s</%srow>" % (self.prefix, attributes, content, self.prefix)

    def _cell(self, column: int, value: Any, style: str) -> bytes:
        x = self.prefix.decode()
        if isinstance(value, str):
            text = f'<{x}t xml:space="preserve">{escape(escaped_for_excel(value))}</{x}t>'
            kind, content = "inlineStr", f"<{x}is>{text}</{x}is>"
        else:
            kind, content = "b" if isinstance(value, bool) else "n", f"<{x}v>{value + 0}</{x}v>"
        return (
            f'<{x}c r="{letters(column)}{self.number}"{style} t="{kind}">{content}</{x}c>'.encode()
        )


def pieces(sheet: IO[bytes]) -> Iterator[bytes | XmlRow]:
    """The rows, and whatever stands before, between and after them."""
    rest, number = b"", 0
    while more := sheet.read(max(_CHUNK, len(rest))):
        rest, at = rest + more, 0
        for row in _ROW.finditer(rest):
            if row.start() > at:
                yield rest[at : row.start()]
            place, at = _PLACE.search(row[2]), row.end()
            number = int(place[2]) if place else number + 1
            yield XmlRow(number, row[1], row[2], row[3] or b"", row[0])
        rest = rest[at:]
    yield rest


def letters(column: int) -> str:
    from openpyxl.utils import get_column_letter

    return get_column_letter(column)


def escaped_for_excel(text: str) -> str:
    return _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
