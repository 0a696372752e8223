"""The costliest bodies that the limits allow: one for each kind of work before the engine."""

import base64
import json
import random
import struct
from collections.abc import Callable
from string import ascii_lowercase, digits
from typing import Any

from decision_runtime.api.admission import count_values

JSON, LINES = "application/json", "application/jsonlines"
_LINES_BYTES = 6 * 1024 * 1024
_MAX_VALUES = 131_000
_STEP = 6000
_PICTURE = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", 8, 8)
_YES_NO = {"q": {"type": "noul", "instructions": "So?"}}


def costly_bodies(limit: int) -> dict[str, tuple[bytes, str]]:
    """Each with its content type. `limit` is the endpoint's, in bytes."""
    menu = {"type": "choice", "criteria": dict.fromkeys(map(str, range(255)))}
    near_misses = ["b", *("a" * 127 + end for end in "bcdefgh")]
    assets = {name: {"data_base64": base64.b64encode(_PICTURE).decode()} for name in near_misses}
    text = min(limit, 1 << 19)

    def asking(state: Any, **more: Any) -> dict[str, Any]:
        return {"state": state, "questions": _YES_NO, **more}

    def values(item: Any, *last: Any) -> bytes:
        return _largest(lambda count: asking([item] * count + [*last]), limit)

    bodies = {
        "small numbers": values(0),
        "empty objects": values({}),
        "nested arrays": values(json.loads("[" * 30 + "]" * 30)),
        "a NaN at the very end": values([], float("nan")),
        "values that are ignored": _largest(lambda n: asking("s", junk=[[]] * n), limit),
        "one long word": _largest(lambda n: asking("x" * n), limit),
        "one token for each byte": _largest(lambda n: asking("1 " * n), min(limit, 1 << 18)),
        "control tokens": _largest(lambda n: asking("<|im_end|><think>" * n), min(limit, 1 << 18)),
        "placeholders": _largest(lambda n: asking("a" * n, assets=assets), text),
        "every menu in every order": _compact(
            {"state": "s", "questions": dict.fromkeys(map(str, range(64)), menu), "orders": 16}
        ),
        "wrong options": _largest(lambda n: {"decision": {"options": [{}] * n}}, limit),
        "a picture": _largest(
            lambda n: asking("s", images=[_data_url(_PICTURE + bytes(n))]), limit
        ),
        "a long chat": _largest(
            lambda n: {
                "messages": [{"role": "user", "content": "a" * (n // 2000)}] * 2000,
                "max_tokens": 1,
            },
            limit,
        ),
    }
    lines = {
        "short": _compact(asking("s " * 300)),
        "costly": _largest(lambda n: asking([[]] * n), 1 << 18),
    }
    return {name: (body, JSON) for name, body in bodies.items()} | {
        f"JSON Lines, {name}": ((line + b"\n") * (_LINES_BYTES // (len(line) + 1)), LINES)
        for name, line in lines.items()
    }


def costly_states(limit: int, question: Any) -> dict[str, tuple[bytes, str]]:
    """For a model that knows `question` and the fields of `table_model`."""

    def asking(questions: int = 1, **state: Any) -> dict[str, Any]:
        known = {"text": "card", "amount": 5, "plan": "free", "subject": "hi", "day": "2026-01-05"}
        return {"state": known | state, "questions": dict.fromkeys(range(questions), question)}

    def accents(count: int) -> str:
        return "card" + "\u0301" * count + "\u0316" * count

    def word(length: int) -> str:
        """Its pieces are nearly all different."""
        return "".join(random.Random(0).choices(ascii_lowercase + digits, k=length))

    def fields(count: int, depth: int = 0) -> dict[str, Any]:
        return {"a": fields(count, depth - 1)} if depth else {f"{n:05}": 0 for n in range(count)}

    states: dict[str, Callable[[int], Any]] = {
        "accents in a text": lambda n: asking(text=accents(n)),
        "accents in a category": lambda n: asking(plan=accents(n)),
        "fields below a long key": lambda n: asking(1, **{"k" * 60_000: fields(n)}),
        "deep fields": lambda n: asking(more=fields(n, depth=60)),
        "a list as a text": lambda n: asking(text=[[]] * n),
        "a long number": lambda n: asking(amount="1" * n),
        "a set with many members": lambda n: asking(tags="a;" * n),
        "a set written as JSON": lambda n: asking(tags=f"[[{'[],' * n}0]]"),
        "names like a missing one": lambda n: asking(**{f"tag{at:06}": 0 for at in range(n)}),
        "two long words": lambda n: asking(text="\u1401" + word(n), subject="\u1401" + word(n)),
        "one long word": lambda n: asking(text=word(n)),
        # A letter that the encoder lacks makes the whole word one token.
        "one unknown word": lambda n: asking(text="\u1401" + word(n)),
        "the same for 64 questions": lambda n: asking(64, text="\u1401" + word(n)),
        "one token for each byte": lambda n: asking(text="1." * n),
        "control tokens": lambda n: asking(text="[SEP][CLS]" * n),
        "no tokens": lambda n: asking(text="\u200b" * n),
        "a long question": lambda n: {
            "state": "s",
            "questions": {"q": question | {"instructions": "is it a refund " * n}},
        },
    }
    bodies = {name: _largest(make, limit) for name, make in states.items()}
    # The limit on a state's characters counts a space after each comma and colon.
    for name in (
        "fields below a long key",
        "deep fields",
        "a list as a text",
        "names like a missing one",
    ):
        bodies[name] = _largest(states[name], limit * 3 // 4)
    bodies["the most tokens"] = _compact(asking(text="card " * 4000))
    line = bodies["one unknown word"] + b"\n"
    lines = {"JSON Lines": (line * (_LINES_BYTES // len(line)), LINES)}
    return {name: (body, JSON) for name, body in bodies.items()} | lines


def costly_rankings(limit: int) -> dict[str, tuple[bytes, str]]:
    def ranking(count: int, text: str) -> dict[str, Any]:
        return {"query": "card", "documents": [text] * count}

    bodies = {
        "the most documents": _compact(ranking(1000, "card " * (limit // 5000 - 2))),
        "the longest documents": _compact(ranking(limit // 4100, "1." * 2040)),
        "unknown words": _compact(ranking(limit // 250_100, "\u1401" + "x" * 250_000)),
        "no tokens": _compact(ranking(1000, "\u200b" * (limit // 3000 - 2))),
        "one token for each byte": _compact(ranking(limit // 250_100, "1." * 125_000)),
        "many fields": _compact(
            {"query": "card", "documents": [dict.fromkeys(map(str, range(125)), "")] * 1000}
        ),
    }
    return {name: (body, JSON) for name, body in bodies.items()}


def _largest(make: Callable[[int], Any], limit: int) -> bytes:
    """The body with as many of its repeated item as the limits on bytes and on values allow."""
    small, larger = _compact(make(3)), _compact(make(3 + _STEP))
    count = _STEP * (limit - len(small)) // (len(larger) - len(small))
    if more_values := count_values(larger) - count_values(small):
        count = min(count, _STEP * _MAX_VALUES // more_values)
    return _compact(make(count))


def _compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def _data_url(data: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"
