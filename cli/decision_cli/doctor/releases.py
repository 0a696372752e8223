"""Whether an account can read the releases that its stacks host."""

from collections.abc import Iterator, Sequence

from decision_cli.app.account import Account
from decision_cli.app.assembly import Stack
from decision_cli.doctor.demands import Demands
from decision_cli.doctor.findings import Finding, Status, unknown
from decision_cli.releasing.copying import difference
from decision_cli.releasing.describing import stored_sizes
from decision_cli.releasing.registry import Registry, blobs_of
from decision_client import (
    AccessDeniedError,
    EndpointError,
    EndpointNotFoundError,
    InvalidRequestError,
)
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import S3Path
from decision_core.provisioning.release import HOSTED_KEY, Place, ReleaseFile

# Several services word it so. The denial is then the checker's, and not the owner's.
_OF_THE_CALLER = "identity-based policy"


def hosted_by(stack: Stack) -> list[str]:
    """The text of each release."""
    return [
        text
        for template in stack.templates
        for resource in template.content.get("Resources", {}).values()
        if (text := resource.get("Metadata", {}).get(HOSTED_KEY))
    ]


def check_releases(account: Account, stacks: Sequence[Stack]) -> Iterator[Finding]:
    for text in dict.fromkeys(text for stack in stacks for text in hosted_by(stack)):
        try:
            release = ReleaseFile.parse(text)
        except ValueError as error:
            yield Finding(Status.UNKNOWN, "Release", f"it {error}")
            continue
        subject = f"Release {release.id}"
        copy = "decisions release --from FILE --bucket NAME --repository NAME --region "
        if (place := release.place_in(account.region)) is None:
            detail = f"it is not kept in {account.region}; copy it there"
            yield Finding(Status.FIX, subject, detail, copy + account.region)
            continue
        if place.registry != account.id and any(_is_serverless(s, text) for s in stacks):
            detail = "a serverless endpoint takes only an image of its own account; copy it here"
            yield Finding(Status.FIX, subject, detail, copy + account.region)
        for part, read in (("image", _read_image), ("weights", _read_weights)):
            try:
                fault = read(account, release, place)
            except EndpointError as error:
                yield _refusal(f"{subject}, {part}", account, error)
            else:
                status = Status.FIX if fault else Status.OK
                yield Finding(status, f"{subject}, {part}", fault or "this account can read it")


def _is_serverless(stack: Stack, release: str) -> bool:
    """Whether the stack hosts it, and has no other kind of endpoint."""
    demands = Demands()
    demands.add(stack)
    return release in hosted_by(stack) and bool(demands.serverless) and not demands.fleets


def _refusal(subject: str, account: Account, error: EndpointError) -> Finding:
    if isinstance(error, AccessDeniedError) and _OF_THE_CALLER not in str(error):
        fix = f"add {account.id} to the readers of the stack that built it, or copy the release"
        return Finding(Status.FIX, subject, f"{error}; {fix}")
    if isinstance(error, EndpointNotFoundError | InvalidRequestError):
        return Finding(Status.FIX, subject, str(error))
    return unknown(subject, error)


def _read_image(account: Account, release: ReleaseFile, place: Place) -> str | None:
    registry = Registry(account.client("ecr"), place)
    if (manifest := registry.manifest(release.image.digest)) is None:
        return f"{place.repository} no longer holds {release.image.digest}"
    registry.layer_url(next(iter(blobs_of(manifest))))
    return None


def _read_weights(account: Account, release: ReleaseFile, place: Place) -> str | None:
    s3, folder = account.client("s3"), S3Path(place.bucket, release.weights.folder)
    if fault := difference(release, stored_sizes(s3, folder)):
        return f"{folder} {fault}"
    # Reading a byte needs the key too, which looking at the object does not.
    largest = folder / max(release.weights.objects, key=lambda each: each.size_bytes).name
    with aws_errors(str(largest)):
        s3.get_object(Bucket=largest.bucket, Key=largest.key, Range="bytes=0-0")["Body"].read()
    return None
