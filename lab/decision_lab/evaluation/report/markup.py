"""Builds HTML in which any plain string is text, so that no caller has to remember to escape."""

import html
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path

from decision_client import ConfigurationError
from decision_lab.files.io import writing
from decision_lab.files.outputs import NOT_OURS

_CONTROLS = {code: "\ufffd" for code in (*range(32), *range(127, 160)) if chr(code) not in "\t\n\r"}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_START = (
    '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
    f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
)


class Markup(str):
    __slots__ = ()


def tag(name: str, /, *children: str, **attributes: str | float) -> Markup:
    """An element. The attribute `class_` is written as class, and `text_anchor` as text-anchor."""
    opening = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(_short(value))}"'
        for key, value in attributes.items()
    )
    inside = "".join(child if isinstance(child, Markup) else _escaped(child) for child in children)
    return Markup(f"<{name}{opening}>{inside}</{name}>")


def table(header: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> Markup:
    head = tag("thead", tag("tr", *(tag("th", name, scope="col") for name in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body, class_=kind), class_="scroll")


def section(title: str, explanation: str, *content: str) -> Markup:
    return tag("section", tag("h2", title), tag("p", explanation, class_="note"), *content)


def tiles(figures: Iterable[tuple[str, str, str]]) -> Markup:
    """Each figure is a name, a value and a remark."""
    items = (
        tag("div", tag("dt", name), tag("dd", tag("b", value), tag("small", remark)))
        for name, value, remark in figures
    )
    return tag("dl", *items, class_="figures")


def document(title: str, *content: str) -> str:
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    return (
        f'{_START}<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,">{tag("title", title)}<style>{style}</style></head>\n'
        f"<body>{tag('main', tag('h1', title), *content)}</body></html>\n"
    )


def framed(page: str) -> Markup:
    """A document for a notebook's cell. The sandbox keeps its style in, and runs no script."""
    return tag("iframe", sandbox="", srcdoc=page, style="width:100%;height:48rem;border:0")


def check_page(path: Path) -> None:
    """Refuses a file that exists and was not made by `document`, so that it is not replaced."""
    if path.is_file():
        with writing(path), path.open(encoding="utf-8", errors="replace") as file:
            if file.read(len(_START)) != _START:
                raise ConfigurationError(f"{path} {NOT_OURS}; move it, or choose another folder")


def _short(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.4g}"


def _escaped(text: str) -> str:
    return html.escape(text.translate(_CONTROLS))
