"""A command's `--out`, which never takes the place of a person's work or of a better result.

Beside each output is a receipt, with its checksum and what it holds. A file is replaced only if it
still has that checksum, and the new one holds all that it does.
"""

import filecmp
import json
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from decision_client import ConfigurationError
from decision_core.questions import loosely
from decision_lab.files.io import put_in_place, sha256_of, write_json, writing
from decision_lab.progress import log

NOT_OURS = "exists, and may hold labels or other work that cannot be made again"
OVERWRITE = "choose another --out, or add --overwrite to replace it"
_MOST_NAMED = 3


@dataclass(kw_only=True)
class Draft:
    path: Path
    """Where to write. After the block, it is where the finished file was put."""
    falls_short: bool = False
    """Whether it misses a promise, and so must not replace a file that does not."""


@dataclass(frozen=True)
class Output:
    path: Path
    holds: Collection[str]
    """The kind of file, then its questions and flags. If empty, no later run may replace it."""
    overwrite: bool = False
    private: bool = False
    """Whether it holds users' text, so that only its owner may read a new file."""
    recognise: Callable[[Path], Collection[str]] = field(default=lambda _: ())
    """Gives `holds` for a file with no receipt, as from git. Empty if it is of another kind."""
    flag: str = "--out"

    def check(self) -> None:
        """Raises if the file at `path` may not be replaced. Call it before any work is done."""
        if objection := self._objection():
            fix = OVERWRITE.replace("--out", self.flag)
            raise ConfigurationError(f"{self.path} {objection}; {fix}")

    @contextmanager
    def drafting(self) -> Iterator[Draft]:
        """Gives a draft to write, and then moves it to `path`. The caller must hold the lock.

        If the file at `path` may not be replaced by then, the draft is kept beside it.
        """
        folder = self.path.with_name(f".{self.path.name}.draft")
        with writing(self.path):
            shutil.rmtree(folder, ignore_errors=True)  # of a run that was killed
            folder.mkdir(mode=0o700)
        try:
            yield (draft := Draft(path=folder / self.path.name))
            with writing(self.path):
                self._deliver(draft)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _deliver(self, draft: Draft) -> None:
        if objection := self._objection():  # which has arisen since `check`
            self._beside()._take(draft)
            raise ConfigurationError(f"{self.path} {objection}, so the result is in {draft.path}")
        is_guarded = self._is_guarded()
        receipt = self._receipt()
        if is_guarded and draft.falls_short and not (receipt and receipt.falls_short):
            log.warning(f"Keeping {self.path}, since the new file misses its promise.")
            self._beside()._take(draft)
            return
        if is_guarded and not receipt and not filecmp.cmp(self.path, draft.path, shallow=False):
            # Nothing shows whether it was edited.
            copy = next(path for path in self._names("earlier") if not path.exists())
            shutil.copy2(self.path, copy)
            log.warning(f"The earlier {self.path} is kept as {copy}.")
        self._take(draft)

    def _is_guarded(self) -> bool:
        is_empty = self.path.is_file() and not self.path.stat().st_size  # as `mktemp` leaves one
        return self.path.exists() and not (self.overwrite or is_empty)

    def _objection(self) -> str | None:
        """Why the existing file may not be replaced, or None if it may."""
        with writing(self.path):
            if self.path.is_dir():
                raise ConfigurationError(f"--out ({self.path}) is a folder; name a file")
            if not self._is_guarded():
                return None
            receipt = self._receipt()
            if receipt and receipt.sha256 != sha256_of(self.path):
                return "has been changed since it was written"
            held = list(receipt.holds if receipt else self.recognise(self.path))
        if not held or held[0] not in self.holds:
            return NOT_OURS
        kept = set(map(loosely, self.holds))  # a question in another letter case is not lost
        if lost := [each for each in dict.fromkeys(held) if loosely(each) not in kept]:
            named = ", ".join(lost[:_MOST_NAMED]) + (" and more" if lost[_MOST_NAMED:] else "")
            return f"was made with {named}, which the new one would lack; give that again"
        return None

    def _take(self, draft: Draft) -> None:
        receipt = _Receipt(sha256_of(draft.path), list(self.holds), draft.falls_short)
        put_in_place(draft.path, self.path, private=self.private)
        draft.path = self.path
        if self.holds:
            write_json(self._receipt_file, vars(receipt))
        else:
            self._receipt_file.unlink(missing_ok=True)

    def _beside(self) -> "Output":
        others = (Output(path, self.holds, private=self.private) for path in self._names("new"))
        return next(each for each in others if not (each.path.is_dir() or each._objection()))

    def _names(self, word: str) -> Iterator[Path]:
        """Names beside the output with its extension: out.new.csv.gz, out.new-2.csv.gz, ..."""
        extension = "".join(self.path.suffixes[-2 if self.path.suffix == ".gz" else -1 :])
        stem = f"{self.path.name.removesuffix(extension)}.{word}"
        for number in count(1):
            yield self.path.with_name(f"{stem}{f'-{number}' if number > 1 else ''}{extension}")

    @property
    def _receipt_file(self) -> Path:
        return self.path.with_name(f".{self.path.name}.receipt")

    def _receipt(self) -> "_Receipt | None":
        with suppress(OSError, LookupError, RecursionError, TypeError, ValueError):
            stored = json.loads(self._receipt_file.read_bytes())
            return _Receipt(stored["sha256"], [*map(str, stored["holds"])], stored["falls_short"])
        return None


@dataclass(frozen=True)
class _Receipt:
    sha256: str
    holds: list[str]
    falls_short: bool
