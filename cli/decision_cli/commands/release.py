"""Write the release file of a deployed stack, or copy a release to another account or region."""

import argparse
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from decision_cli.flags import add_overwrite_flag
from decision_cli.flags.endpoint import add_account
from decision_cli.releasing.copying import Clients, copy_to
from decision_cli.releasing.deployed import KEEP_ARTIFACTS, DeployedStack
from decision_cli.releasing.describing import describe
from decision_client import ConfigurationError
from decision_client.connections.aws import aws_session, service_client
from decision_core.provisioning.release import ReleaseFile
from decision_lab.errors import BadInputError
from decision_lab.files.io import write_json
from decision_lab.files.lock import sole_writer
from decision_lab.files.outputs import Output
from decision_lab.text import printable

_KIND = "a release"


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("stack", nargs="?", metavar="STACK", help="the stack that built it")
    source.add_argument("--from", dest="file", type=Path, metavar="FILE", help="a release to copy")
    parser.add_argument(
        "--construct", metavar="ID", help="which of the stack's builds, if it has several"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="default: release.json, or the file of --from"
    )
    add_overwrite_flag(parser)
    copy = parser.add_argument_group("copying, into the account and region of the credentials")
    copy.add_argument("--bucket", metavar="NAME", help="an S3 bucket for the weights")
    copy.add_argument("--repository", metavar="NAME", help="an ECR repository for the image")
    add_account(parser)


def run(arguments: argparse.Namespace) -> int:
    copies = bool(arguments.file or arguments.bucket or arguments.repository)
    if copies and not (arguments.bucket and arguments.repository):
        raise ConfigurationError("a copy needs both --bucket and --repository")
    if arguments.file and arguments.construct:
        raise ConfigurationError("--construct is for a stack, and has no effect beside --from")
    release = _read(arguments.file) if arguments.file else None
    out = arguments.out or arguments.file or Path("release.json")
    output = Output(out, [_KIND], arguments.overwrite or out == arguments.file, recognise=_held_by)
    output.check()
    session = aws_session(arguments.profile)
    clients = partial(service_client, session)
    region = clients("sts", arguments.region).meta.region_name
    release = release or _of_stack(arguments, clients, region, copies)
    if copies:
        release = copy_to(
            release,
            clients,
            region=region,
            bucket=arguments.bucket,
            repository=arguments.repository,
        )
    with sole_writer(out), output.drafting() as draft:
        write_json(draft.path, release.to_json())
    models = " and ".join(model.source for model in release.models)
    regions = ", ".join(place.region for place in release.places)
    print(printable(f"Wrote {out}: release {release.id} of {models}, kept in {regions}."))
    return 0


def _held_by(path: Path) -> list[str]:
    with suppress(ValueError):
        ReleaseFile.read(path)
        return [_KIND]
    return []


def _read(path: Path) -> ReleaseFile:
    try:
        return ReleaseFile.read(path)
    except ValueError as error:
        raise BadInputError(f"{path} {error}") from None


def _of_stack(
    arguments: argparse.Namespace, clients: Clients, region: str, copies: bool
) -> ReleaseFile:
    stack = DeployedStack.find(clients("cloudformation", region), arguments.stack)
    if stack is None:
        raise ConfigurationError(f"there is no stack {arguments.stack} in {region}")
    release = describe(stack, arguments.construct, clients("s3", region))
    place = release.places[0]
    if copies:
        uri = f"{place.repository.partition('/')[0]}/{arguments.repository}"
        place = replace(place, bucket=arguments.bucket, repository=uri)
    if doomed := stack.would_delete(place):
        raise ConfigurationError(
            f"{stack.name} would delete {' and '.join(doomed)}, which the release needs. Either "
            f"{KEEP_ARTIFACTS}, or copy the release out with --bucket and --repository"
        )
    return release
