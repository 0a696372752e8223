"""Fetches the weights that a file from `decisions publish` names."""

from pathlib import Path

from decision_client.connections.aws import aws_session, service_client
from decision_client.connections.failures import aws_errors
from decision_core.provisioning.published import PublishedModel
from decision_lab.errors import LocalError
from decision_lab.files.io import whole_file
from decision_lab.local.cache import cache_entry
from decision_lab.local.hub import verify
from decision_lab.progress import log


def download_published(path: Path) -> tuple[PublishedModel, list[Path]]:
    """The paths are those of its `files`, each checked against its checksum."""
    try:
        published = PublishedModel.read(path)
    except ValueError as error:
        raise LocalError(f"model {str(path)!r} {error}") from None
    name = "".join(each.sha256[:16] for each in (published.weights[0], published.files[-1]))
    with cache_entry(f"published-{name}") as folder:
        for file in published.files:
            if not (folder / file.name).exists():
                _download(published.bucket, published.key_of(file), folder / file.name)
            verify(folder / file.name, file.sha256)
    return published, [folder / file.name for file in published.files]


def _download(bucket: str, key: str, target: Path) -> None:
    log.info(f"Downloading s3://{bucket}/{key}")
    session = aws_session(None)
    # S3 redirects to the bucket's own region.
    s3 = service_client(session, "s3", session.region_name or "us-east-1")
    with whole_file(target) as draft, aws_errors(f"s3:GetObject on s3://{bucket}/{key}"):
        s3.download_file(bucket, key, str(draft))
