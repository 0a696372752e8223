"""Finds a text file's encoding, and checks that all of the file is valid in it."""

import codecs
import re
from functools import partial
from typing import IO

from decision_lab.errors import BadInputError
from decision_lab.progress import log

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_CHUNK, _SAMPLE_BYTES, _WORDS_SHOWN = 1 << 20, 200_000, 5
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{3}")
#: What is left of text that another program has decoded wrongly.
_GARBLED = re.compile("\ufffd|Ã[\xa0-\xbf]|â€")
_WORD_BEYOND_ASCII = re.compile(r"[A-Za-z0-9]{0,12}[^\0-\x7f][^\0-/:-@]{0,12}")
_FIX = "name its encoding with --encoding, or save it as UTF-8"


def encoding_of(data: IO[bytes], name: str, given: str | None = None) -> str:
    """A codec that decodes all of the seekable `data`. A byte order mark overrules `given`."""
    data.seek(0)
    start = data.read(4)
    if start.startswith(_BYTE_ORDER_MARKS):
        given = None
    encoding = given or ("utf-8-sig" if start.startswith(codecs.BOM_UTF8) else "utf-8")
    problem = _first_problem(data, name, encoding)
    if problem and not given:
        encoding = _detect(data, name) or encoding
        problem = _first_problem(data, name, encoding)
    if problem:
        raise BadInputError(problem)
    data.seek(0)
    return encoding


def _detect(data: IO[bytes], name: str) -> str | None:
    """Gives chardet only the lines beyond ASCII, or English ones would drown them."""
    import chardet

    data.seek(0)
    sample, in_utf8, others, first_other = bytearray(), 0, 0, 0
    parts = iter(partial(data.readline, _CHUNK), b"")
    for number, line in enumerate((each for part in parts for each in part.splitlines(True)), 1):
        if line.isascii() and b"\0" not in line:
            continue
        if len(sample) < _SAMPLE_BYTES:
            sample += line
        if line.decode(errors="ignore").encode() == line:
            in_utf8 += 1
        else:
            others, first_other = others + 1, first_other or number
    guess = chardet.detect(
        sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True
    )
    found = guess["encoding"]
    # A lone £ or é fits many code pages, and chardet then picks Greek or Thai.
    if found and guess["confidence"] < 0.1 and not _OTHER_SCRIPT.search(sample):
        found = "Windows-1252"
    if found is None or found.lower().startswith(("utf", "ascii")):
        return found
    # A short line of Chinese or Japanese can be valid UTF-8 by chance, so a few prove nothing.
    if in_utf8 > others // 20:
        raise BadInputError(
            f"{name}, line {first_other}: it is not UTF-8, though other lines are; "
            f"repair that line, or {_FIX}"
        )
    words = _examples(sample.decode(found, errors="replace"))
    log.warning(
        f"{name} is not UTF-8; read as {found}, as in {words}. If that is wrong, pass --encoding."
    )
    return found


def _examples(text: str) -> str:
    """A few words, each with a character that the earlier ones lack, so that a misread shows."""
    words: list[str] = []
    for word in _WORD_BEYOND_ASCII.findall(text):
        shown = "".join(words)
        if len(words) < _WORDS_SHOWN and any(not c.isascii() and c not in shown for c in word):
            words.append(word)
    return ", ".join(map(repr, words))


def _first_problem(data: IO[bytes], name: str, encoding: str) -> str | None:
    """The message for the first line that is no text in this encoding, if there is one."""
    data.seek(0)
    decoder, line, garbled = codecs.getincrementaldecoder(encoding)(), 1, None
    try:
        while chunk := data.read(_CHUNK):
            text = decoder.decode(chunk)
            if (at := text.find("\0")) >= 0:
                line += text.count("\n", 0, at)
                return f"{name} is not a text file: line {line} has a NUL character"
            if not garbled and not text.isascii() and (found := _GARBLED.search(text)):
                garbled = line + text.count("\n", 0, found.start()), found[0]
            line += text.count("\n")
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            if encoding == "utf-8" and b"\0" in error.object:
                return f"{name} is not a text file"
            line += error.object.count(b"\n", 0, error.start)
        return f"{name}, line {line}: it is not valid {encoding}; {_FIX}"
    if garbled:
        log.warning(f"{name}, line {garbled[0]}: {garbled[1]!r} looks like a garbled character")
    return None
