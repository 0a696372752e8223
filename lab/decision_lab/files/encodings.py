"""Works out how a file's bytes spell its text, and refuses when it cannot tell."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import IO

from decision_lab.errors import BadInputError
from decision_lab.progress import log

_WESTERN = "Windows-1252"
#: What Excel saves a CSV in, around the world, and the commonest others.
_CANDIDATES = (
    *(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)),
    *("gb18030", "big5", "euc-jp", "koi8-r", "mac-roman"),
)
#: One reading must score this many times as high as any other.
_CLEAR_LEAD = 1.5
#: Below this score, the detector has seen too little to rule out Western text.
_SOME_EVIDENCE = 0.1
#: What other code pages look like in Windows-1252: runs of accents, and signs inside words.
_ODD_IN_WESTERN = re.compile("[À-ÿ]{3}|[\ufffdŸƒ†‡]|[a-z][£¥§¨¯³¹¼¾¿Ž][a-z]|[¡-ÿ]{4}")
_CHUNK, _SAMPLE_BYTES = 1 << 20, 100_000
_GARBLED = re.compile("\ufffd|Ã[\xa0-\xbf]|â€")
_FIX = "name its encoding with --encoding, or save it as UTF-8"


def encoding_of(data: IO[bytes], name: str, given: str | None = None) -> str:
    """A codec that decodes all of `data`, which must be seekable. A byte order mark goes first."""
    data.seek(0)
    start = data.read(4)
    unicode = json.detect_encoding(start)
    is_marked = unicode in ("utf-8-sig", "utf-16", "utf-32")
    encoding = given if given and not is_marked else unicode
    line = _first_bad_line(data, name, encoding)
    if line and encoding == "utf-8" and not given:
        encoding = _legacy_encoding(data, name, line)
        line = _first_bad_line(data, name, encoding)
    if line:
        raise BadInputError(f"{name}, line {line}: it is not valid {encoding}; {_FIX}")
    data.seek(0)
    return encoding


def _first_bad_line(data: IO[bytes], name: str, encoding: str) -> int | None:
    data.seek(0)
    decoder, line, garbled = codecs.getincrementaldecoder(encoding)(), 1, None
    try:
        while chunk := data.read(_CHUNK):
            text = decoder.decode(chunk)
            if (at := text.find("\0")) >= 0:
                line += text.count("\n", 0, at)
                raise BadInputError(f"{name} is not a text file: line {line} has a NUL character")
            if not garbled and not text.isascii() and (found := _GARBLED.search(text)):
                garbled = line + text.count("\n", 0, found.start()), found[0]
            line += text.count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        if encoding == "utf-8" and b"\0" in error.object:
            raise BadInputError(f"{name} is not a text file") from error
        return line + error.object.count(b"\n", 0, error.start)
    except UnicodeError:  # UTF-16 without the mark that its codec needs
        return line
    if garbled:
        log.info(f"{name}, line {garbled[0]}: {garbled[1]!r} looks like a garbled character")
    return None


def _legacy_encoding(data: IO[bytes], name: str, bad_line: int) -> str:
    sample, in_utf8, others = bytearray(), 0, 0
    for line in _lines_beyond_ascii(data):
        if line.decode(errors="ignore").encode() == line:
            in_utf8 += 1
        else:
            others += 1
            sample += line if len(sample) < _SAMPLE_BYTES else b""
    readings = _likely_readings(bytes(sample))
    # A short line in a code page of two bytes a character can be valid UTF-8 by chance.
    by_chance = others // 20 if all(len(text) < len(sample) for text in readings) else 0
    if in_utf8 > by_chance:
        raise BadInputError(
            f"{name}, line {bad_line}: it is not UTF-8, though other lines are; "
            f"repair that line, or {_FIX}"
        )
    if len(readings) != 1:
        guesses = " or ".join(f"{readings[text]} ({_excerpt(text)})" for text in list(readings)[:3])
        doubt = f", and could be {guesses}" if guesses else ""
        raise BadInputError(f"{name}, line {bad_line}: it is not UTF-8{doubt}; {_FIX}")
    [(text, encoding)] = readings.items()
    log.info(
        f"{name} is not UTF-8; read as {encoding}, as in {_excerpt(text)}. "
        "If that is wrong, pass --encoding."
    )
    return encoding


def _lines_beyond_ascii(data: IO[bytes]) -> Iterator[bytes]:
    data.seek(0)
    for part in iter(partial(data.readline, _CHUNK), b""):
        yield from (line for line in part.splitlines(keepends=True) if not line.isascii())


def _likely_readings(sample: bytes) -> dict[str, str]:
    """Each text that the sample may well spell, with its encoding."""
    scores = _scores(sample)
    best = max(scores.values(), default=0)
    readings: dict[str, str] = {}
    for encoding in (name for name, score in scores.items() if score * _CLEAR_LEAD >= best):
        with suppress(UnicodeDecodeError):
            readings.setdefault(sample.decode(encoding), encoding)
    # A few accents or curly quotes fit many code pages equally, and this is by far the commonest.
    western = sample.decode(_WESTERN, errors="replace")
    if (best < _SOME_EVIDENCE or western in readings) and not _ODD_IN_WESTERN.search(western):
        return {western: _WESTERN}
    return readings


def _scores(sample: bytes) -> dict[str, float]:
    if not find_spec("chardet"):  # the client alone
        return {}
    import chardet

    found = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_CANDIDATES)
    return {guess["encoding"]: guess["confidence"] for guess in found if guess["encoding"]}


def _excerpt(text: str) -> str:
    first = next((at for at, char in enumerate(text) if not char.isascii()), 0)
    return repr(text[max(0, first - 12) : first + 18].strip())
