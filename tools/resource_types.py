"""Writes what `decisions plan` knows of CloudFormation's resource types.

python -m tools.resource_types

The source is the database that `cdk diff` reads, which AWS makes from the types' schemas.
"""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from decision_cli.plan.changes import TABLE

DATABASE = Path(__file__).parents[1] / "node_modules/aws-cdk/db.json.gz"


def table() -> str:
    """Each type's properties. A change of one with `!` replaces it, and of one with `?` may."""
    schema = json.loads(gzip.decompress(DATABASE.read_bytes()))["schema"]
    shapes = {each["$id"]: each for each in schema["typeDefinition"]["entities"]}

    def paths(shape: dict[str, Any], above: tuple[str, ...]) -> Iterator[str]:
        for name, facts in sorted(shape["properties"].items()):
            kind = facts["type"]
            while kind["type"] == "array":
                kind = kind["element"]
            if (replaces := facts.get("causesReplacement", "no")) != "no":
                # Several properties may share a shape, and its marks hold for only one of them.
                yield name + ("!" if replaces == "yes" and not above else "?")
                continue
            if not above:
                yield name
            if kind["type"] == "ref" and (inner := kind["reference"]["$ref"]) not in above:
                yield from (f"{name}.{path}" for path in paths(shapes[inner], (*above, inner)))

    lines = sorted(
        " ".join([each["cloudFormationType"], *paths(each, ())])
        for each in schema["resource"]["entities"]
    )
    return "".join(f"{line}\n" for line in ["# Written by tools/resource_types.py.", *lines])


if __name__ == "__main__":
    TABLE.write_text(table())
