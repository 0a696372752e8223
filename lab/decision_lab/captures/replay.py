"""Sends captured requests to another endpoint, and keeps its replies as if it were a shadow."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

from decision_client import ConfigurationError, DecisionClient, EndpointError
from decision_lab.asking.answers import stored_fields
from decision_lab.asking.runner import Outcome, StoredSample, Task, run
from decision_lab.captures.decisions import CapturedRequest, UnusableError, read_request
from decision_lab.captures.folders import LocalFolder
from decision_lab.captures.records import Record
from decision_lab.captures.span import Span
from decision_lab.captures.traffic import CANDIDATE, PRODUCTION, Exchange, Traffic, read_traffic
from decision_lab.errors import BadInputError
from decision_lab.files.io import PRIVATE, read_json_object, whole_file, write_json, writing
from decision_lab.progress import log

_VARIANTS = (PRODUCTION, CANDIDATE)
_MARK, _FILE = "replay.json", "replay.jsonl"
#: Answers that the latest run left out. They were paid for, but no command reports them.
_UNUSED = ".unused.jsonl"


def replay(
    traffic: Traffic, client: DecisionClient, out: Path, *, limit: int | None, concurrency: int
) -> None:
    """Requests that `out` has answers to are not sent again. It then shows only this run's."""
    store = _open_folder(out, client.target, traffic, limit)
    with run(client, store, lock=out / _MARK, concurrency=concurrency):
        pass


class _ReplayFolder:
    """The runner's `Store`: a folder of capture files, with the replies as the candidate's."""

    unit = "requests"

    def __init__(
        self, path: Path, traffic: Traffic, earlier: Traffic | None, limit: int | None
    ) -> None:
        self.path, self._traffic, self._earlier, self._limit = path, traffic, earlier, limit
        self._skipped = traffic.skipped
        self.total, self.done, self._last_draw = 0, 0, 0.0
        for draw, record, _ in self._chosen():
            self.total, self._last_draw = self.total + 1, draw
            self.done += self._is_answered(record)
        if not self.total:
            raise BadInputError("no captured request is a decision that production answered")
        samples = map(_as_sample, earlier.exchanges() if earlier else ())
        self.sample = next(filter(None, samples), None)

    def waiting(self) -> Iterator[Task]:
        for _, record, request in self._chosen():
            if not self._is_answered(record):
                yield Task(request.body, request.expected, record)

    @contextmanager
    def recording(self) -> Iterator[Callable[[Outcome], None]]:
        has_failed = False

        def record(outcome: Outcome) -> None:
            nonlocal has_failed
            original, reply = outcome.task.key, outcome.reply
            if isinstance(reply, EndpointError):
                if not has_failed:
                    log.info(f"First failure: {reply}")
                has_failed, reply = True, {"error": str(reply)}
            content = json.dumps(reply).encode()
            copy = replace(original, request=None, reply=content, round_trip=outcome.seconds)
            originals.write(replace(original, round_trip=None).to_line())
            copies.write(copy.to_line())

        if self._earlier:
            self._set_aside_unused(self._earlier)
        with (
            writing(self.path),
            _appending(self.path / PRODUCTION / _FILE) as originals,
            _appending(self.path / CANDIDATE / _FILE) as copies,
        ):
            yield record

    def _chosen(self) -> Iterator[tuple[float, Record, CapturedRequest]]:
        self._traffic.skipped = self._skipped.copy()  # or each pass would count them again
        return islice(_decisions(self._traffic), self._limit)

    def _is_answered(self, record: Record) -> bool:
        old = self._earlier.find(record.event_id) if self._earlier else None
        return bool(old and _same(old.production, record) and _as_sample(old))

    def _is_chosen(self, record: Record) -> bool:
        new = self._traffic.find(record.event_id)
        return bool(new and new.draw <= self._last_draw and _same(record, new.production))

    def _set_aside_unused(self, earlier: Traffic) -> None:
        """Writes the files again without failures, and with the unused answers apart."""
        with ExitStack() as stack:

            def opened(variant: str, name: str) -> IO[str]:
                draft = stack.enter_context(whole_file(self.path / variant / name, private=True))
                return stack.enter_context(draft.open("w", encoding="utf-8", newline=""))

            kept, unused = ([opened(v, name) for v in _VARIANTS] for name in (_FILE, _UNUSED))
            for _, original, copy in filter(_as_sample, earlier.exchanges()):
                assert original is not None
                assert copy is not None
                originals, copies = kept if self._is_chosen(original) else unused
                originals.write(original.to_line())
                copies.write(copy.to_line())


@contextmanager
def _open_folder(
    out: Path, target: str, traffic: Traffic, limit: int | None
) -> Iterator[_ReplayFolder]:
    _claim(out, target)
    with ExitStack() as stack:
        earlier = None
        with suppress(BadInputError):  # it holds nothing yet
            earlier = stack.enter_context(read_traffic(LocalFolder(out, _UNUSED), Span()))
        folder = _ReplayFolder(out, traffic, earlier, limit)
        log.info(f"Sending {folder.total - folder.done:,} requests to {target}")
        yield folder


def _decisions(traffic: Traffic) -> Iterator[tuple[float, Record, CapturedRequest]]:
    """The decisions that production answered, in random order."""
    for draw, record, _ in traffic.shuffled():
        assert record is not None
        with traffic.skipping_unusable():
            (request := read_request(record)).read_reply(record.reply)
            yield draw, record, request


def _same(old: Record | None, new: Record | None) -> bool:
    return bool(old and new and (old.request, old.reply) == (new.request, new.reply))


def _as_sample(old: Exchange) -> StoredSample | None:
    """None unless the earlier replay got an answer to this request."""
    with suppress(UnusableError):
        request = read_request(old.production)
        answers = request.read_reply(old.candidate.reply if old.candidate else None).answers
        return StoredSample(Task(request.body, request.expected), list(map(stored_fields, answers)))
    return None


def _claim(out: Path, target: str) -> None:
    """Marks an empty folder as a replay against `target`, and refuses any other folder."""
    if (mark := out / _MARK).exists():
        if (earlier := read_json_object(str(mark)).get("target")) != target:
            raise ConfigurationError(
                f"{out} holds a replay against {earlier}; choose another --out"
            )
    elif any(path.name[0] != "." for path in out.iterdir()):
        raise ConfigurationError(f"{out} holds other files; choose another --out")
    else:
        write_json(mark, {"target": target})


def _appending(path: Path) -> IO[str]:
    path.parent.mkdir(exist_ok=True)
    path.touch(PRIVATE)
    file = path.open("a", buffering=1, encoding="utf-8", newline="")
    file.write("\n")  # a run that was killed may have left half a line
    return file
