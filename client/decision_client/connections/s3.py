"""Places in S3. A failure raises an `EndpointError` that names the place."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from decision_client.connections.failures import aws_errors
from decision_client.errors import ConfigurationError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

SCHEME = "s3://"


@dataclass(frozen=True)
class S3Path:
    bucket: str
    key: str

    @classmethod
    def parse(cls, uri: str) -> Self:
        # Not urlsplit: a key may hold "?" and "#".
        if not (parts := re.fullmatch(r"s3://([\w.-]+)(?:/(.*))?", uri, re.DOTALL | re.ASCII)):
            raise ConfigurationError(f"{uri!r} must look like s3://BUCKET/KEY")
        return cls(parts[1], parts[2] or "")

    def __str__(self) -> str:
        return f"{SCHEME}{self.bucket}/{self.key}"

    def __truediv__(self, name: str) -> Self:
        folder = self.key if self.key.endswith("/") or not self.key else f"{self.key}/"
        return type(self)(self.bucket, folder + name)

    @property
    def name(self) -> str:
        return self.key.rstrip("/").rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return type(self)(self.bucket, self.key.rstrip("/").rpartition("/")[0])

    def read(self, s3: "S3Client") -> bytes:
        with aws_errors(str(self)):
            return s3.get_object(Bucket=self.bucket, Key=self.key)["Body"].read()

    def write(self, s3: "S3Client", content: bytes) -> None:
        with aws_errors(str(self)):
            s3.put_object(Bucket=self.bucket, Key=self.key, Body=content)

    def files(self, s3: "S3Client") -> list[Self]:
        """The objects in this folder and below it, in the order of their keys."""
        pages = s3.get_paginator("list_objects_v2")
        with aws_errors(str(self)):
            listed = pages.paginate(Bucket=self.bucket, Prefix=(self / "").key)
            keys = [found["Key"] for page in listed for found in page.get("Contents", ())]
        return [type(self)(self.bucket, key) for key in keys if not key.endswith("/")]
