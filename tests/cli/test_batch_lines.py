"""The input of `decisions batch`, as people save it."""

import gzip
import io
import json

import pytest

from decision_cli.batch.lines import MAX_LINE_BYTES, read_lines
from decision_cli.batch.sources import Source
from decision_client import InvalidRequestError

ROWS = [{"id": "a", "state": "Café, 5 €"}, {"id": 2, "state": "“late”"}]
TEXT = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def read(content):
    return list(read_lines(Source("in.jsonl", lambda: io.BytesIO(content))))


@pytest.mark.parametrize(
    "content",
    [
        *(
            TEXT.encode(name)
            for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")
        ),
        TEXT.replace("\n", "\r\n").encode("utf-16-le"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.rstrip().encode(),
        b"".join(line.encode("utf-8-sig") for line in TEXT.splitlines(keepends=True)),
        gzip.compress(TEXT.encode("utf-8-sig")),
    ],
    ids=range(11),
)
def test_every_way_to_save_a_file_sends_the_same_bytes(content):
    lines = read(content)
    assert b"".join(line.content for line in lines) == TEXT.encode()
    assert [(line.entry["line"], line.entry["id"]) for line in lines] == [(1, "a"), (2, 2)]


def test_blank_lines_keep_the_numbers_and_only_line_breaks_split():
    lines = read('\n \t\n{"state": "a\u2028b\x85c"}\n\n{}\n\n'.encode())
    assert [line.entry["line"] for line in lines] == [3, 5]
    assert json.loads(lines[0].content) == {"state": "a\u2028b\x85c"}


def test_the_limit_counts_bytes_and_spares_the_next_line():
    def line(size, letter="x"):
        return ('{"id":"' + letter * ((size - 9) // len(letter.encode())) + '"}\n').encode()

    sizes = [MAX_LINE_BYTES, MAX_LINE_BYTES + 1, 3 * MAX_LINE_BYTES]
    lines = read(b"".join([*map(line, sizes), line(MAX_LINE_BYTES + 2, "é"), b"{}"]))
    assert [len(line.content) for line in lines] == [6_000_000, 0, 0, 0, 3]
    assert [line.entry.get("code") for line in lines] == [None, *["body_too_large"] * 3, None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(ROWS).encode(), "not JSON Lines .*must be a JSON object.*jq -c"),
        (json.dumps(ROWS, indent=2).encode(), r"not JSON Lines \(line 1"),
        (b"id,state\n1,late\n", "not JSON Lines"),
        (b"PK\x03\x04\x00\xff\x81", "not a text file"),
        (gzip.compress(TEXT.encode())[:-9], "cannot read in.jsonl: Compressed file ended"),
        (TEXT.encode("utf-16")[:-1], "in.jsonl, line 2: it is not valid UTF-16"),
    ],
    ids=range(6),
)
def test_another_kind_of_file_is_refused(content, message):
    with pytest.raises(InvalidRequestError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("text", "encoding"), [("退款", "gbk"), ("キャンセル", "cp932"), ("возврат", "cp1251")]
)
def test_another_code_page_is_detected_and_shown_or_named(text, encoding, caplog):
    content = (line := f'{{"state": "{text}"}}\n').encode(encoding)
    assert read(content)[0].content.decode() == line
    assert f"as in {text!r}. If that is wrong, pass --encoding" in caplog.text
    [sent] = read_lines(Source("in.jsonl", lambda: io.BytesIO(content)), encoding)
    assert sent.content.decode() == line
