"""Matches labels, as people type them, to options."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from decision_cli.evaluation.cases import YES_NO, as_text

_YES_NO_WORDS = dict.fromkeys(("true", "yes", "y", "1"), "true") | dict.fromkeys(
    ("false", "no", "n", "0"), "false"
)
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060"))


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def folded(text: str) -> str:
    """Letter case, full-width forms and a closing full stop do not make another label."""
    plain = unicodedata.normalize("NFKC", tidy(text)).casefold()
    return plain.removesuffix(".") or plain


def labels_found(labels: Iterable[str]) -> list[str]:
    """Each in its commonest spelling, and sorted, so that the rows' order changes nothing."""
    counts = Counter(map(tidy, labels))
    rarest_first = sorted(
        counts, key=lambda spelling: (counts[spelling], spelling == folded(spelling), spelling)
    )
    spellings = {folded(spelling): spelling for spelling in rarest_first}
    return [spellings[key] for key in sorted(spellings)]


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def option_for(label: object, options: Sequence[str]) -> str:
    """Raises ValueError with the cause."""
    text = as_text(int(label) if isinstance(label, float) and label.is_integer() else label)
    if text in options:
        return text
    wanted = folded(text)
    matches = [option for option in options if folded(option) == wanted]
    if not matches and wanted in _YES_NO_WORDS and len(options) == 2:
        sides = {_YES_NO_WORDS.get(folded(option)): option for option in options}
        matches = [sides[_YES_NO_WORDS[wanted]]] if set(sides) == set(YES_NO) else []
    if len(matches) > 1:
        raise ValueError(f"the label {text!r} could mean any of {listed(matches)}")
    if not matches:
        raise ValueError(f"the label {text[:80]!r} is none of the options: {listed(options)}")
    return matches[0]
