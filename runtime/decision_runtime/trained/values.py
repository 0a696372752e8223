"""Parses amounts, dates, sets and codes, as people and their programs write them.

"1,299" and "03/04/2026" each have two meanings, so a parser returns its result under every
convention that allows the text. The field's own convention then picks one.
"""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from dateutil import parser

from decision_core.questions import as_text
from decision_core.unicode_forms import normalized

DECIMAL_POINT, DECIMAL_COMMA = "decimal-point", "decimal-comma"
MONTH_FIRST, DAY_FIRST = "month-first", "day-first"
EPOCH = datetime(1970, 1, 1)
MOST_MEMBERS = 255
_LONGEST = 64

# Babel must be told the locale, and price-parser drops signs and finds a number in any text.
_AMOUNT = re.compile(r"(\D*?)([.,]?\d(?:[\d.,' ]*\d)?(?:e[-+]?\d+)?)(\D*)")
_NUMERALS = {
    convention: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?P<gap>[{gap}' ])(\d{{2,3}}(?P=gap))*\d{{3}})"
        rf"(?:[{mark}](?P<fraction>\d+))?(?P<exponent>e[-+]?\d+)?"
    )
    for convention, mark, gap in ((DECIMAL_POINT, ".", ","), (DECIMAL_COMMA, ",", "."))
}
_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})
# Other letters before a number make it a code, such as "SKU 123".
_CURRENCY = re.compile(
    r"(aed|ars|aud|bgn|brl|cad|chf|clp|cny|cop|czk|dkk|egp|eur|gbp|hkd|huf|idr|ils|inr|jpy|kes|krw"
    r"|mxn|myr|ngn|nok|nzd|pen|php|pkr|pln|qar|rmb|ron|rub|sar|sek|sgd|thb|try|twd|uah|usd|vnd|zar"
    r"|fr|kr|r|rm|rp|rs)\.?"
)
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d))?")
_MONTH = re.compile(r"\d{4}-\d\d")
_CJK_DATE = str.maketrans("年月日년월일", "-- -- ")
_UNIT = re.compile(r"(?:[^\W\d_]|[°/]){1,8}\.?")
_YEAR_LAST = re.compile(r"\d\d?([-/.])\d\d?\1(\d\d){1,2}(?![^\s,])")
_YEAR_FIRST_OR_NAMED_MONTH = re.compile(r"\d{4}[-/.]\d|.*[A-Za-z]{3}")
_SEPARATORS = re.compile(r"[,;|]")
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")


class Quantity(NamedTuple):
    """An amount, or a date as days since 1970."""

    value: float
    unit: str = ""


Meanings = Mapping[str, Quantity]


def amounts_in(value: Any) -> Meanings:
    if isinstance(value, int | float) and not isinstance(value, bool):
        finite = abs(value) < 1e308
        return dict.fromkeys(_NUMERALS, Quantity(float(value))) if finite else {}
    if not isinstance(value, str) or len(value) > _LONGEST:
        return {}
    text = normalized("NFKC", value).translate(_SIGNS).strip().casefold()
    if clock := _CLOCK.fullmatch(text):  # a time of day, or a duration
        hours = sum(int(part or 0) / 60**at for at, part in enumerate(clock.groups()))
        return dict.fromkeys(_NUMERALS, Quantity(hours, "h"))
    if in_brackets := text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = text[1:-1]
    if not (found := _AMOUNT.fullmatch(text)):
        return {}
    before, after = (found[at].strip(" +-") for at in (1, 3))
    is_hyphen = found[3].startswith("-") and found[3][1:2].isalpha()  # as in "12-month"
    minuses = in_brackets + (found[1] + found[3]).count("-") - is_hyphen
    if minuses > 1 or not _are_units(before, after):
        return {}
    scale, unit = (100, before) if after == "%" else (1, before + after)
    meanings = {}
    for convention, numeral in _NUMERALS.items():
        if parts := numeral.fullmatch(found[2]):
            whole = "".join(filter(str.isdecimal, parts[1]))
            number = float(
                f"{'-' * minuses}{whole}.{parts['fraction'] or 0}{parts['exponent'] or ''}"
            )
            if math.isfinite(number):
                meanings[convention] = Quantity(number / scale, unit)
    return meanings


def _are_units(before: str, after: str) -> bool:
    def is_currency(text: str) -> bool:
        return len(text) <= 4 and any(unicodedata.category(letter) == "Sc" for letter in text)

    fits_before = not before or is_currency(before) or _CURRENCY.fullmatch(before)
    return bool(
        fits_before and (after in ("", "%") or is_currency(after) or _UNIT.fullmatch(after))
    )


def dates_in(value: Any) -> Meanings:
    """The date under each convention that fits. A time zone is ignored."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        return {}
    if len(text := str(value).strip()) > _LONGEST:
        return {}
    if text.isdecimal() and len(text) in (10, 13):  # seconds or milliseconds since 1970
        return dict.fromkeys((MONTH_FIRST, DAY_FIRST), Quantity(int(text[:10]) / 86_400))
    text = f"{text}-01" if _MONTH.fullmatch(text) else text.translate(_CJK_DATE).strip()
    with suppress(ValueError):
        return dict.fromkeys((MONTH_FIRST, DAY_FIRST), _days(datetime.fromisoformat(text)))
    with suppress(ValueError, ArithmeticError):
        if _YEAR_LAST.match(text):
            first = int(re.split(r"\D", text)[0])
            # dateutil swaps the day and the month by itself if the order that it is given fails.
            by_month, by_day = (_parsed(text, dayfirst=order) for order in (False, True))
            fitting = {MONTH_FIRST: (by_month, by_month.month), DAY_FIRST: (by_day, by_day.day)}
            return {name: _days(date) for name, (date, part) in fitting.items() if part == first}
        if _YEAR_FIRST_OR_NAMED_MONTH.match(text):
            date = _parsed(text)
            if date == _parsed(text, default=datetime(1972, 3, 3)):  # so no part of it is missing
                return dict.fromkeys((MONTH_FIRST, DAY_FIRST), _days(date))
    return {}


def _parsed(text: str, *, dayfirst: bool = False, default: datetime = EPOCH) -> datetime:
    return parser.parse(text, default=default, dayfirst=dayfirst, ignoretz=True)


def _days(date: datetime) -> Quantity:
    return Quantity((date.replace(tzinfo=None, microsecond=0) - EPOCH) / timedelta(days=1))


PARSERS: Mapping[str, Callable[[Any], Meanings]] = {"number": amounts_in, "date": dates_in}


def one_meaning(meanings: Meanings, convention: str | None) -> Quantity | None:
    """The only meaning, or else that of `convention`. None if neither settles it."""
    if len(distinct := set(meanings.values())) == 1:
        return distinct.pop()
    return meanings.get(convention or "")


def members_of(value: Any) -> list[Any]:
    """The members of a list, or of a text such as `gift; vip` or `['gift', 'vip']`."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    text = value.strip()
    if text.startswith("{") and ":" in text:  # an object, and not PostgreSQL's {a,b}
        return [text]
    if text[:1] + text[-1:] in ("[]", "{}"):
        with suppress(ValueError, RecursionError):
            return list(json.loads(text))
        text = text[1:-1]
    return [member.strip(" '\"") for member in _SEPARATORS.split(text, MOST_MEMBERS)]


def spelling(value: Any) -> str:
    """A category's name. TRUE and true agree, and so do 1 and 1.0, but 2.1 and 2.10 do not."""
    text = " ".join(normalized("NFC", as_text(value)).casefold().split())
    text = text.encode(errors="replace").decode()  # JSON can spell half a character
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text
