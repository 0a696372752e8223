"""JSON in environment variables, of which SageMaker allows 1,024 bytes each.

A value is spread over `NAME`, `NAME_2`, `NAME_3` and so on, and stays readable in a change set.
"""

import itertools
import json
from collections.abc import Mapping
from typing import Any

_PART_BYTES = 1000


def template_json(value: Any) -> str:
    """Compact JSON in ASCII, because CloudFormation returns any other letter in a template as ?."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    # These occur only inside strings, where CloudFormation or the CDK would see references.
    return text.replace("{{", "{\\u007b").replace("${", "$\\u007b").replace("#{", "#\\u007b")


def pack(name: str, value: Any) -> dict[str, str]:
    text = template_json(value)
    parts = []
    while text:
        part, text = text[:_PART_BYTES], text[_PART_BYTES:]
        # A space at either end of a variable might be trimmed on the way.
        parts.append("\\u0020" + part[1:] if part.startswith(" ") else part)
        parts[-1] = parts[-1][:-1] + "\\u0020" if part.endswith(" ") else parts[-1]
    return {_part_name(name, index): part for index, part in enumerate(parts)}


def unpack(name: str, environ: Mapping[str, str]) -> Any:
    """None if it is not set. Raises ValueError if it is not JSON."""
    names = (_part_name(name, index) for index in itertools.count())
    text = "".join(environ[part] for part in itertools.takewhile(environ.__contains__, names))
    return json.loads(text) if text.strip() else None


def _part_name(name: str, index: int) -> str:
    return f"{name}_{index + 1}" if index else str(name)
