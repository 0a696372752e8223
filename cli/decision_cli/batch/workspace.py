"""A job's folder in S3. It holds all that another machine needs to collect the results.

input/part-N.jsonl        the lines that are sent
ledger/part-N.jsonl       every line's origin, with the errors of those held back
output/part-N.jsonl.out   SageMaker's answers
plan.json                 the parts, and their numbers of lines; for a table, how to read it
table                     the table as it was given, if the input is one
"""

import json
import math
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import IO, TYPE_CHECKING, Any

from decision_cli.batch.lines import Line
from decision_cli.batch.sources import open_object
from decision_client import ConfigurationError, InvalidRequestError, map_in_order
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import S3Path

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

# SageMaker shares whole files among instances, and keeps nothing of a file that fails.
PART_LINES = 500
_PART_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class Part:
    name: str
    lines: int
    sent: int
    longest: int
    """In bytes, of the lines that are sent."""


@dataclass(frozen=True)
class KeptTable:
    plan: dict[str, Any]
    content: IO[bytes]


class Workspace:
    def __init__(self, s3: "S3Client", folder: S3Path) -> None:
        self._s3, self.folder, self.output = s3, folder, folder / "output/"

    def stage(self, lines: Iterable[Line], instances: int, table: KeptTable | None) -> list[Part]:
        """Nothing is uploaded until all the input has been read."""
        try:
            with tempfile.TemporaryFile() as spool:
                sent = 0
                for line in lines:
                    spool.write(json.dumps(line.entry).encode() + b"\n" + (line.content or b"\n"))
                    sent += bool(line.content)
                if not sent:
                    raise InvalidRequestError("the input is empty")
                spool.seek(0)
                groups = _groups(spool, min(PART_LINES, math.ceil(sent / instances)))
                parts = list(map_in_order(self._upload, enumerate(groups)))
        except OSError as error:
            raise ConfigurationError(
                f"cannot keep a copy of the input: {error}; set TMPDIR"
            ) from error
        plan: dict[str, Any] = {"parts": [asdict(part) for part in parts]}
        if table:
            plan["table"], place = table.plan, self.folder / "table"
            table.content.seek(0)
            with aws_errors(str(place)):
                self._s3.upload_fileobj(table.content, place.bucket, place.key)
        self._write("plan.json", json.dumps(plan).encode())
        return parts

    def parts(self) -> list[Part]:
        return [Part(**part) for part in self._plan()["parts"]]

    def table_plan(self) -> Any:
        return self._plan().get("table")

    def open_table(self) -> AbstractContextManager[IO[bytes]]:
        return open_object(self.folder / "table", self._s3)

    def write_manifest(self, job: str, parts: Iterable[Part]) -> S3Path:
        entries = [{"prefix": str(self.folder / "input/")}, *(part.name for part in parts)]
        return self._write(f"{job}.manifest", json.dumps(entries).encode())

    def outputs(self) -> dict[str, S3Path]:
        """By the name of their part, since AWS's pages disagree on the folders in between."""
        return {path.name.removesuffix(".out"): path for path in self.output.files(self._s3)}

    def ledger(self, part: Part) -> list[dict[str, Any]]:
        content = (self.folder / f"ledger/{part.name}").read(self._s3)
        return [json.loads(line) for line in content.splitlines()]

    def answers(self, output: S3Path) -> list[bytes]:
        return [line for line in output.read(self._s3).splitlines() if line.strip()]

    def _plan(self) -> Any:
        return json.loads((self.folder / "plan.json").read(self._s3))

    def _upload(self, numbered: tuple[int, list[tuple[bytes, bytes]]]) -> Part:
        number, group = numbered
        name = f"part-{number:06}.jsonl"
        sent = [content for _, content in group if content != b"\n"]
        if sent:
            self._write(f"input/{name}", b"".join(sent))
        self._write(f"ledger/{name}", b"".join(entry for entry, _ in group))
        return Part(name, len(group), len(sent), max(map(len, sent), default=0))

    def _write(self, name: str, content: bytes) -> S3Path:
        path = self.folder / name
        path.write(self._s3, content)
        return path


def _groups(spool: IO[bytes], most: int) -> Iterator[list[tuple[bytes, bytes]]]:
    group: list[tuple[bytes, bytes]] = []
    size = sent = 0
    for entry, content in zip(spool, spool, strict=True):
        group.append((entry, content))
        size, sent = size + len(entry) + len(content), sent + (content != b"\n")
        if sent >= most or size >= _PART_BYTES:
            yield group
            group, size, sent = [], 0, 0
    if group:
        yield group
