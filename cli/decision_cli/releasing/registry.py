"""Reads and copies an image through ECR's own API, so that no Docker is needed."""

import hashlib
import json
from dataclasses import dataclass
from http.client import HTTPException
from typing import TYPE_CHECKING, Any
from urllib.request import urlopen

from tqdm import tqdm

from decision_client import ConfigurationError, UnavailableError
from decision_client.connections.failures import aws_errors
from decision_core.provisioning.release import Place
from decision_lab.progress import progress_bar

if TYPE_CHECKING:
    from mypy_boto3_ecr import ECRClient

_READ_SECONDS = 60


@dataclass(frozen=True)
class Registry:
    client: "ECRClient"
    place: Place

    @property
    def _names(self) -> dict[str, Any]:
        return {"registryId": self.place.registry, "repositoryName": self.place.repository_name}

    def manifest(self, digest: str) -> str | None:
        with aws_errors(self.place.repository):
            found = self.client.batch_get_image(**self._names, imageIds=[{"imageDigest": digest}])
        return next((image["imageManifest"] for image in found["images"]), None)

    def layer_url(self, digest: str) -> str:
        with aws_errors(self.place.repository):
            found = self.client.get_download_url_for_layer(**self._names, layerDigest=digest)
        return found["downloadUrl"]

    def history(self, digest: str) -> list[dict[str, Any]]:
        """The steps that built the image, oldest first. Empty for an index of several images."""
        if (manifest := self.manifest(digest)) is None:
            raise UnavailableError(f"{self.place.repository} no longer holds {digest}")
        if not (config := json.loads(manifest).get("config")):
            return []
        try:
            with urlopen(self.layer_url(config["digest"]), timeout=_READ_SECONDS) as content:
                return list(json.load(content).get("history") or [])
        except (OSError, HTTPException, ValueError) as error:
            raise UnavailableError(f"the download of {config['digest']} broke ({error})") from error

    def copy_from(self, source: "Registry", digest: str, tag: str) -> None:
        """The manifest goes over byte for byte, and so keeps its digest."""
        if self.manifest(digest) is not None:
            return
        manifest = source.manifest(digest)
        if manifest is None or f"sha256:{hashlib.sha256(manifest.encode()).hexdigest()}" != digest:
            raise ConfigurationError(f"{source.place.repository} does not hold {digest}")
        missing = {key: size for key, size in blobs_of(manifest).items() if not self._holds(key)}
        with progress_bar("Copying the image", sum(missing.values()), "B") as progress:
            for layer in missing:
                self._upload(layer, source.layer_url(layer), progress)
        with aws_errors(self.place.repository):
            # With a tag, as lifecycle rules often remove untagged images.
            self.client.put_image(
                **self._names, imageManifest=manifest, imageDigest=digest, imageTag=tag
            )

    def _holds(self, layer: str) -> bool:
        with aws_errors(self.place.repository):
            found = self.client.batch_check_layer_availability(**self._names, layerDigests=[layer])
        return any(each.get("layerAvailability") == "AVAILABLE" for each in found["layers"])

    def _upload(self, layer: str, url: str, progress: "tqdm[Any]") -> None:
        with aws_errors(self.place.repository):
            started = self.client.initiate_layer_upload(**self._names)
            upload, sent = self._names | {"uploadId": started["uploadId"]}, 0
            try:
                with urlopen(url, timeout=_READ_SECONDS) as content:
                    while part := content.read(started["partSize"]):
                        last = sent + len(part) - 1
                        self.client.upload_layer_part(
                            **upload, partFirstByte=sent, partLastByte=last, layerPartBlob=part
                        )
                        sent += len(part)
                        progress.update(len(part))
            except (OSError, HTTPException) as error:
                raise UnavailableError(
                    f"the download of {layer} broke ({error}); run this again to go on"
                ) from error
            # ECR refuses bytes that do not have this digest.
            self.client.complete_layer_upload(**upload, layerDigests=[layer])


def blobs_of(manifest: str) -> dict[str, int]:
    """The size of the image's configuration and of each layer, by digest."""
    parts = json.loads(manifest)
    return {
        part["digest"]: part.get("size", 0) for part in [parts["config"], *parts.get("layers", [])]
    }
