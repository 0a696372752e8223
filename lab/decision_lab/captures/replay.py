"""Sends captured requests to another endpoint, and keeps its replies as if it were a shadow."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

from decision_client import ConfigurationError, DecisionClient, EndpointError
from decision_lab.asking.requests import answered_by_another, ask_each
from decision_lab.captures.decisions import Answer, Request, UnusableError, read_request
from decision_lab.captures.folders import LocalFolder
from decision_lab.captures.records import Record
from decision_lab.captures.span import Span
from decision_lab.captures.traffic import CANDIDATE, PRODUCTION, Exchange, Traffic, read_traffic
from decision_lab.errors import BadInputError
from decision_lab.files.io import PRIVATE, read_json_object, whole_file, write_json, writing
from decision_lab.files.lock import sole_writer
from decision_lab.progress import log, progress_bar

_VARIANTS = (PRODUCTION, CANDIDATE)
_MARK, _FILE = "replay.json", "replay.jsonl"
#: Answers that the latest run left out. They were paid for, but no command reports them.
_UNUSED = ".unused.jsonl"


def replay(
    traffic: Traffic,
    client: DecisionClient,
    target: str,
    out: Path,
    *,
    limit: int | None,
    concurrency: int,
) -> None:
    """What `out` holds an answer to is not sent again. Afterwards it shows this run's alone."""
    with sole_writer(out / _MARK), ExitStack() as stack:
        _claim(out, target)
        earlier, skipped = None, traffic.skipped
        with suppress(BadInputError):  # it holds nothing yet
            earlier = stack.enter_context(read_traffic(LocalFolder(out, _UNUSED), Span()))

        def chosen() -> Iterator[tuple[float, Record, Request]]:
            traffic.skipped = skipped.copy()  # this is gone through more than once
            return islice(_answered(traffic), limit)

        def waiting() -> Iterator[tuple[Record, Mapping[str, Any]]]:
            for _, record, request in chosen():
                old = earlier.find(record.event_id) if earlier else None
                if not (old and _same(old.production, record) and _answers(old)):
                    yield record, request.body

        if (last := max((draw for draw, _, _ in chosen()), default=None)) is None:
            raise BadInputError("no captured request is a decision that production answered")

        def is_wanted(old: Exchange) -> bool:
            new = traffic.find(old.production.event_id) if old.production else None
            return bool(new and new.draw <= last and _same(old.production, new.production))

        if earlier:
            _require_same_model(earlier, client, out)
            _sort_out(earlier, out, is_wanted)
        log.info(f"Sending {(total := sum(1 for _ in waiting())):,} requests to {target}")
        stack.enter_context(writing(out))
        originals, copies = (stack.enter_context(_appending(out / v / _FILE)) for v in _VARIANTS)
        progress = stack.enter_context(progress_bar("Asking", total, "requests"))
        outcomes = stack.enter_context(
            closing(ask_each(client, waiting(), concurrency=concurrency))
        )
        has_failed = False
        for record, outcome in outcomes:
            reply = outcome.reply
            if isinstance(reply, EndpointError):
                if not has_failed:
                    log.info(f"First failure: {reply}")
                has_failed, reply = True, {"error": str(reply)}
            content = json.dumps(reply).encode()
            copy = replace(record, request=None, reply=content, round_trip=outcome.seconds)
            originals.write(replace(record, round_trip=None).to_line())
            copies.write(copy.to_line())
            progress.update()


def _answered(traffic: Traffic) -> Iterator[tuple[float, Record, Request]]:
    for draw, record, _ in traffic.shuffled():
        assert record is not None
        try:
            (request := read_request(record)).replied(record.reply)
        except UnusableError as reason:
            traffic.skipped[str(reason)] += 1
        else:
            yield draw, record, request


def _same(old: Record | None, new: Record | None) -> bool:
    return bool(old and new and (old.request, old.reply) == (new.request, new.reply))


def _answers(old: Exchange) -> Sequence[Answer]:
    """The target's, if it gave any."""
    with suppress(UnusableError):
        reply = old.candidate.reply if old.candidate else None
        return read_request(old.production).replied(reply).answers
    return ()


def _require_same_model(earlier: Traffic, client: DecisionClient, out: Path) -> None:
    """The same name may serve another model by now, and old answers must not speak for it."""
    if old := next(filter(_answers, earlier.exchanges()), None):
        request = read_request(old.production)
        with suppress(UnusableError):
            now = request.replied(json.dumps(client.invoke(request.body)).encode()).answers
            pairs = zip(_answers(old), now, strict=True)
            if not any(answered_by_another(a.fields, b.fields) for a, b in pairs):
                return
        raise ConfigurationError(
            f"{out} holds answers from another model, prompt or calibration; choose another "
            "--out, or delete that folder"
        )


def _sort_out(earlier: Traffic, out: Path, is_wanted: Callable[[Exchange], bool]) -> None:
    with ExitStack() as stack:

        def opened(path: Path) -> IO[str]:
            draft = stack.enter_context(whole_file(path, private=True))
            return stack.enter_context(draft.open("w", encoding="utf-8", newline=""))

        kept, unused = ([opened(out / v / name) for v in _VARIANTS] for name in (_FILE, _UNUSED))
        for old in filter(_answers, earlier.exchanges()):
            files = kept if is_wanted(old) else unused
            for file, record in zip(files, (old.production, old.candidate), strict=True):
                assert record is not None
                file.write(record.to_line())


def _claim(out: Path, target: str) -> None:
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
