"""Read an endpoint's captured traffic: compare a candidate, export cases, replay or find drift."""

import argparse
import json
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from decision_cli.flags import add_overwrite_flag, count, moment, share
from decision_cli.flags.endpoint import (
    ENDPOINT_HELP,
    add_account,
    add_connection_settings,
    client_for,
)
from decision_cli.terminal import say
from decision_client import ConfigurationError, EndpointError
from decision_client.connections.aws import aws_session, service_client
from decision_client.connections.s3 import SCHEME, S3Path
from decision_core.calibration import Calibration
from decision_lab.captures.comparison import SIDES, Comparison
from decision_lab.captures.describe import describe_comparison, describe_drift, skipped
from decision_lab.captures.drift import Drift
from decision_lab.captures.folders import Folder, LocalFolder, S3Folder, capture_folder
from decision_lab.captures.latency import measured_by_sagemaker
from decision_lab.captures.replay import replay
from decision_lab.captures.review import ReviewSheet
from decision_lab.captures.span import DAY, Span, seconds_of
from decision_lab.captures.traffic import Traffic, read_traffic
from decision_lab.cases.case import DISPUTED, FLAGGED, RANDOM
from decision_lab.cases.sheet_cases import SHEET_SUFFIXES
from decision_lab.errors import BadInputError
from decision_lab.evaluation.predictions import read_run
from decision_lab.files.io import writing
from decision_lab.files.lock import sole_writer
from decision_lab.files.outputs import Output
from decision_lab.tables.writers import check_writable, extension_of
from decision_lab.tables.writers.workbook import MAX_CHARACTERS
from decision_lab.text import printable

Action = Callable[[argparse.Namespace], int]
_DEFAULT_DAYS = 7


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    def action(name: str, run: Action) -> argparse.ArgumentParser:
        own = actions.add_parser(name, help=run.__doc__, description=run.__doc__)
        own.set_defaults(act=run, variant=None)
        _add_source(own, with_variant=run is not _compare)
        (add_connection_settings if run is _replay else add_account)(own)
        return own

    _add_comparison_flags(action("compare", _compare))

    add = (exporting := action("export", _export)).add_argument
    add("--out", type=Path, required=True, metavar="FILE", help="a new .xlsx, .csv or .tsv")
    add("--random", type=_amount, default=500, metavar="N", help="requests, or 2%% (default: 500)")
    add("--flagged", type=_number, default=250, metavar="N", help="rows at most (default: 250)")
    add("--disputed", type=_number, default=250, metavar="N", help="rows at most (default: 250)")
    add("--show-answers", action="store_true", help="add the answers, which may sway the labels")
    add_overwrite_flag(exporting)

    add = (replaying := action("replay", _replay)).add_argument
    add("--against", required=True, metavar="ENDPOINT", help="the other endpoint's name or URL")
    add("--out", type=Path, required=True, metavar="DIR", help="a replay that is there is resumed")
    add("--limit", type=count, metavar="N", help="only a fixed random sample of N requests")
    add("--concurrency", type=count, default=4, metavar="N", help="requests at once (default: 4)")
    _add_comparison_flags(replaying)

    add = action("drift", _drift).add_argument
    add(
        "--baseline",
        type=Path,
        action="append",
        required=True,
        metavar="DIR",
        help="an --out of `decisions evaluate`, or the report of `decisions train`; repeat it",
    )
    add("--calibration", type=Path, metavar="FILE", help="the deployed one, if the run had none")
    add(
        "--tolerance",
        type=share,
        default=0.05,
        metavar="SHARE",
        help="how far a share may move without being drift (default: 0.05)",
    )
    add("--fail-if-drifted", action="store_true", help="exit with status 1 if there is drift")
    add("--json", action="store_true", help="print every figure as JSON")


def run(arguments: argparse.Namespace) -> int:
    return int(arguments.act(arguments))


def _add_source(parser: argparse.ArgumentParser, *, with_variant: bool) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("folder", nargs="?", metavar="FOLDER", help="captured data, here or at s3://")
    add("--endpoint", metavar="NAME", help=ENDPOINT_HELP)
    add = parser.add_argument
    add(
        "--since",
        type=moment,
        metavar="TIME",
        help=f"such as 12h or 2026-03-01, in UTC (default: {_DEFAULT_DAYS}d, if in S3)",
    )
    add("--until", type=moment, default=math.inf, metavar="TIME", help="default: now")
    if with_variant:
        add("--variant", metavar="NAME", help="read only this one, such as Candidate")


def _add_comparison_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--show", type=_number, default=10, metavar="N", help="cases that differ (default: 10)")
    add("--min-agreement", type=share, metavar="SHARE", help="exit with status 1 below this")
    add("--json", action="store_true", help="print every figure as JSON")


def _number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} must be a whole number, 0 or more")
    return int(text)


def _amount(text: str) -> int | float:
    return int(text) if text.isdecimal() else share(text)


def _compare(arguments: argparse.Namespace) -> int:
    """Compare production and its candidate: agreement, differences, review rate and latency."""
    with _traffic(arguments) as traffic:
        figures = Comparison(traffic, show=arguments.show).figures()
    if _is_in_s3(arguments):
        _add_cloudwatch(figures, _client(arguments, "cloudwatch"), traffic.endpoint)
    return _conclude(arguments, figures)


def _export(arguments: argparse.Namespace) -> int:
    """Write flagged, disputed and random cases as a spreadsheet for a person to label."""
    out: Path = arguments.out
    if out.suffix.lower() not in SHEET_SUFFIXES:
        raise ConfigurationError(f"--out ({out}) must end in one of {', '.join(SHEET_SUFFIXES)}")
    longest = MAX_CHARACTERS if extension_of(out.name) == ".xlsx" else math.inf
    check_writable(str(out), [])
    # A sheet is never refreshed, since it may be open in a spreadsheet with labels not yet saved.
    (output := Output(out, (), arguments.overwrite, private=True)).check()
    quotas = {RANDOM: arguments.random, FLAGGED: arguments.flagged, DISPUTED: arguments.disputed}
    with _traffic(arguments) as traffic:
        (sheet := ReviewSheet(quotas, longest)).choose(traffic)
    for note in skipped(traffic.skipped):
        say(note)
    if not sheet.rows:
        raise BadInputError("no captured decision is of the kinds that were asked for")
    with sole_writer(out), output.drafting() as draft, writing(out):
        sheet.write(draft.path, show_answers=arguments.show_answers)
    print(printable(f"Wrote {len(sheet.rows):,} rows to {out}. Fill in the column 'label'."))
    for reason in quotas:
        print(f"  {sheet.taken[reason]:,} {reason}, of {sheet.found[reason]:,} decisions")
    return 0


def _replay(arguments: argparse.Namespace) -> int:
    """Send production's requests to another endpoint, and compare the answers."""
    with client_for(arguments, arguments.against) as client, _traffic(arguments) as traffic:
        if client.endpoint == traffic.endpoint:
            raise ConfigurationError(
                f"--against names {client.endpoint} itself, which these captures came from"
            )
        try:
            limit, concurrency = arguments.limit, arguments.concurrency
            replay(traffic, client, arguments.out, limit=limit, concurrency=concurrency)
        except KeyboardInterrupt:
            say("Stopped. The same command resumes the run.")
            raise
    with read_traffic(LocalFolder(arguments.out), Span()) as replayed:
        replayed.skipped += traffic.skipped
        return _conclude(arguments, Comparison(replayed, show=arguments.show).figures())


def _drift(arguments: argparse.Namespace) -> int:
    """Compare the mix of answers and the review rate with those of an evaluation."""
    try:
        calibration = Calibration.read(arguments.calibration) if arguments.calibration else None
    except ValueError as error:
        raise BadInputError(f"--calibration {arguments.calibration} {error}") from error
    drift = Drift([p for place in arguments.baseline for p in read_run(place)], calibration)
    with _traffic(arguments) as traffic:
        figures = drift.figures(traffic, arguments.tolerance)
    print(json.dumps(figures, indent=2) if arguments.json else describe_drift(figures))
    return int(arguments.fail_if_drifted and figures["drifted"])


def _traffic(arguments: argparse.Namespace) -> AbstractContextManager[Traffic]:
    since, until = arguments.since, arguments.until
    if since is None:
        since = min(until, time.time()) - _DEFAULT_DAYS * DAY if _is_in_s3(arguments) else -math.inf
    if since >= until:
        raise ConfigurationError("--since must be before --until")
    return read_traffic(_folder(arguments), Span(since, until), arguments.variant)


def _folder(arguments: argparse.Namespace) -> Folder:
    if not _is_in_s3(arguments):
        return LocalFolder(Path(arguments.folder))
    if arguments.endpoint:
        place = capture_folder(_client(arguments, "sagemaker"), arguments.endpoint)
    else:
        place = S3Path.parse(arguments.folder)
    return S3Folder(place, _client(arguments, "s3"))


def _is_in_s3(arguments: argparse.Namespace) -> bool:
    return arguments.folder is None or bool(arguments.folder.startswith(SCHEME))


def _client(arguments: argparse.Namespace, service: str) -> Any:
    return service_client(aws_session(arguments.profile), service, arguments.region)


def _add_cloudwatch(figures: dict[str, Any], cloudwatch: Any, endpoint: str) -> None:
    times = [seconds_of(figures[end]) for end in ("first", "last")]
    try:
        for side in (figures[name] for name in SIDES):
            measured = measured_by_sagemaker(cloudwatch, endpoint, side["variant"], *times)
            side["server_errors"] = measured["server_errors"]
            if measured["latency"]:
                side["latency_seconds"]["model"] = measured["latency"]
    except EndpointError as error:
        say(f"SageMaker's own latency and errors are left out: {error}")


def _conclude(arguments: argparse.Namespace, figures: dict[str, Any]) -> int:
    print(json.dumps(figures, indent=2) if arguments.json else describe_comparison(figures))
    agreement, least = figures["agreement"], arguments.min_agreement
    if not figures["candidate"]["decisions"]:
        missed = "there is no answer of the candidate to compare"
    elif least is not None and agreement is None:
        missed = "--min-agreement needs requests that both variants answered"
    elif least is not None and agreement < least:
        missed = f"agreement {agreement:.4f} is below --min-agreement {least}"
    else:
        return 0
    say(f"decisions captures: {missed}")
    return 1
