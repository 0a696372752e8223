"""Compares names and labels as people type them."""

from collections.abc import Sequence

from decision_core.unicode_forms import normalized

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060"))


def tidy(text: str) -> str:
    return " ".join(normalized("NFC", text.translate(_INVISIBLE)).split())


def folded(text: str) -> str:
    """Letter case, full-width forms and a closing full stop do not make another label."""
    plain = normalized("NFKC", tidy(text)).casefold()
    return plain.removesuffix(".") or plain


def column_key(name: str) -> str:
    return folded(name.replace("_", " "))


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
