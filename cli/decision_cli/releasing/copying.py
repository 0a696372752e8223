"""Copies what a release names to another bucket and repository, and records that place."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from decision_cli.releasing.describing import key_of, stored_sizes
from decision_cli.releasing.registry import Registry
from decision_client import ConfigurationError
from decision_client.connections.failures import aws_errors
from decision_client.connections.s3 import S3Path
from decision_core.provisioning.release import Place, ReleaseFile
from decision_lab.progress import progress_bar

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

Clients = Callable[[str, str], Any]
"""Takes a service and a region."""


def copy_to(
    release: ReleaseFile, clients: Clients, *, region: str, bucket: str, repository: str
) -> ReleaseFile:
    """Copies only what is missing, so it can also record a copy that replication has made."""
    source = release.place_in(region) or release.places[0]
    ecr, s3 = clients("ecr", region), clients("s3", region)
    with aws_errors(f"the repository {repository} in {region}"):
        [found] = ecr.describe_repositories(repositoryNames=[repository])["repositories"]
    _require_region(s3, bucket, region)
    target = Place(region=region, repository=found["repositoryUri"], bucket=bucket, key_arn=None)
    origin = Registry(clients("ecr", source.region), source)
    Registry(ecr, target).copy_from(origin, release.image.digest, f"release-{release.id}")
    folder = S3Path(bucket, release.weights.folder)
    _copy_weights(
        release, S3Path(source.bucket, folder.key), clients("s3", source.region), folder, s3
    )
    target = replace(target, key_arn=key_of(s3, folder / release.weights.objects[0].name))
    others = [place for place in release.places if place.region != region]
    return replace(release, places=sorted([*others, target], key=lambda place: place.region))


def difference(release: ReleaseFile, stored: dict[str, int]) -> str | None:
    """How a folder differs from the release. SageMaker loads all of it, so extra objects count."""
    named = {each.name: each.size_bytes for each in release.weights.objects}
    for name in sorted(named.keys() | stored.keys()):
        if name not in stored:
            return f"lacks {name}"
        if stored[name] != named.get(name):
            return f"holds a {name} that is not the release's"
    return None


def _require_region(s3: "S3Client", bucket: str, region: str) -> None:
    with aws_errors(f"the bucket {bucket}"):
        where = s3.head_bucket(Bucket=bucket).get("BucketRegion", region)
    if where != region:
        raise ConfigurationError(f"the bucket {bucket} is in {where}; name one in {region}")


def _copy_weights(
    release: ReleaseFile, source: S3Path, reader: "S3Client", target: S3Path, s3: "S3Client"
) -> None:
    present = stored_sizes(s3, target)
    missing = {o.name: o.size_bytes for o in release.weights.objects if o.name not in present}
    if fault := difference(release, present | missing):
        raise ConfigurationError(f"{target} {fault}, and an endpoint may be using it; remove it")
    if not missing:
        return
    if fault := difference(release, stored_sizes(reader, source)):
        raise ConfigurationError(f"{source} {fault}")
    progress = progress_bar("Copying the weights", sum(missing.values()), "B")
    for name in missing:
        original: Any = {"Bucket": source.bucket, "Key": (source / name).key}
        with aws_errors(f"{source / name} to {target}"):
            # A staging build recognises its own files by their metadata. Tags would need rights.
            kept: dict[str, Any] = {"Metadata": reader.head_object(**original)["Metadata"]}
            kept |= {"MetadataDirective": "REPLACE", "TaggingDirective": "REPLACE"}
            s3.copy(original, target.bucket, (target / name).key, kept, progress.update, reader)
    progress.close()
