"""An API's keys, read from Secrets Manager and cached briefly."""

import hashlib
import hmac
import math
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from .shared import SHORTEST_KEY

#: The cache expires after this, so a retired key is refused within this time.
KEPT_SECONDS = 30
#: An unknown key may be a new one, so it refreshes the cache, but at most this often.
REREAD_SECONDS = 5
_THREADS = 10
# The second is the answer for a secret that is scheduled for deletion.
_ABSENT = ("ResourceNotFoundException", "InvalidRequestException")


class KeysUnreadable(Exception):
    """The key may be a right one, whose secret could not be read."""


@dataclass(frozen=True)
class _Key:
    name: str
    digest: bytes
    expires: float


class Keyring:
    def __init__(self, secrets: Mapping[str, str], overlap_seconds: float) -> None:
        """`secrets` holds the name of each key's secret."""
        self._secrets, self._overlap_seconds = secrets, overlap_seconds
        quick = Config(connect_timeout=2, read_timeout=2, retries={"total_max_attempts": 2})
        self._client = boto3.client("secretsmanager", config=quick)
        self._keys: list[_Key] = []
        self._faults: list[str] = []
        self._read_at = -math.inf

    def owner(self, presented: str) -> str | None:
        """The name of the key, if it is valid now."""
        # Not the monotonic clock, which need not run while Lambda has the function frozen.
        age = abs(time.time() - self._read_at)
        if age > KEPT_SECONDS or (age > REREAD_SECONDS and self._match(presented) is None):
            self._read_all()
        if (name := self._match(presented)) is None and self._faults:
            raise KeysUnreadable("; ".join(self._faults))
        return name

    def _match(self, presented: str) -> str | None:
        digest, now = _digest(presented), time.time()
        valid = (key for key in self._keys if now < key.expires)
        return next((key.name for key in valid if hmac.compare_digest(key.digest, digest)), None)

    def _read_all(self) -> None:
        self._keys, self._faults, self._read_at = [], [], time.time()
        with ThreadPoolExecutor(_THREADS) as threads:
            readings = {name: threads.submit(self._read, name) for name in self._secrets}
        for name, reading in readings.items():
            try:
                self._keys += reading.result()
            except (BotoCoreError, ClientError) as error:  # the other keys keep working
                self._faults.append(f"{self._secrets[name]}: {error}")

    def _read(self, name: str) -> list[_Key]:
        if (current := self._version(name, "AWSCURRENT")) is None:
            return []
        value, created = current
        expiries = {value: math.inf}
        overlap_ends = created + self._overlap_seconds
        if time.time() < overlap_ends and (previous := self._version(name, "AWSPREVIOUS")):
            expiries.setdefault(previous[0], overlap_ends)
        if len(value) < SHORTEST_KEY:
            print(f"{self._secrets[name]} is ignored: a key has {SHORTEST_KEY} characters or more")
        return [
            _Key(name, _digest(text), expires)
            for text, expires in expiries.items()
            if len(text) >= SHORTEST_KEY
        ]

    def _version(self, name: str, stage: str) -> tuple[str, float] | None:
        try:
            found = self._client.get_secret_value(SecretId=self._secrets[name], VersionStage=stage)
        except ClientError as error:
            if error.response["Error"]["Code"] in _ABSENT:
                return None
            raise
        # A value that came from a file or a pipe ends in a line break.
        return found.get("SecretString", "").strip(), found["CreatedDate"].timestamp()


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="backslashreplace")).digest()
