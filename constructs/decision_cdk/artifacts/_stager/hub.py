"""Downloads from a Hugging Face hub, resuming where a connection broke."""

import json
import os
import re
import time
from http.client import HTTPException, HTTPMessage, HTTPResponse, IncompleteRead
from pathlib import Path
from typing import IO, BinaryIO
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import boto3

from .job import File, StagingError

_TRIES_WITHOUT_PROGRESS = 7
_LONGEST_PAUSE_SECONDS = 300
_CHUNK_BYTES = 1 << 20


class NotOnHub(StagingError):
    pass


class Hub:
    def __init__(self, url: str, token_secret: str | None = None) -> None:
        self._url = url
        self._token_secret = token_secret
        self._opener = build_opener(_TokenStaysOnHub)
        self._first_pause = float(os.environ.get("RETRY_SECONDS", "2"))

    def identify(self, file: File) -> str:
        assert file.sha256 is not None, "a model on a hub always has checksums"
        return file.sha256

    def fetch(self, file: File, target: Path) -> None:
        self.download(file, target)

    def download(self, file: File, target: Path) -> HTTPMessage:
        """Returns the headers of the last reply."""
        url = self._url + file.path
        token = _read_token(self._token_secret) if self._token_secret else None
        furthest = failures = 0
        with target.open("wb") as output:
            while True:
                asked_pause = 0
                try:
                    return self._download_rest(url, token, output)
                except HTTPError as error:
                    if error.code < 500 and error.code not in (408, 429):
                        kind = NotOnHub if error.code == 404 else StagingError
                        raise kind(_refusal(url, error.code, bool(token))) from None
                    cause, asked_pause = f"HTTP {error.code}", _retry_after(error)
                except (URLError, HTTPException, _Broken) as error:
                    cause = str(error)
                failures = 1 if output.tell() > furthest else failures + 1
                furthest = max(furthest, output.tell())
                if failures == _TRIES_WITHOUT_PROGRESS:
                    raise StagingError(
                        f"the download of {url} keeps breaking at byte {furthest}: {cause}"
                    )
                pause = max(asked_pause, self._first_pause * 2 ** (failures - 1))
                print(f"{file.name}: {cause}; resuming at byte {output.tell()} in {pause:g} s")
                time.sleep(min(pause, _LONGEST_PAUSE_SECONDS))

    def _download_rest(self, url: str, token: str | None, output: BinaryIO) -> HTTPMessage:
        # Always from the hub's own URL, because the signed one that it redirects to expires.
        request = Request(url, headers={"User-Agent": "cdk-decision-endpoints"})
        if output.tell():
            request.add_header("Range", f"bytes={output.tell()}-")
        if token:
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        with self._open(request) as response:
            if response.status != 206:
                output.seek(0)
                output.truncate()
            while chunk := _read(response):
                output.write(chunk)
            # A connection that closes early ends the body without an error.
            if response.length:
                raise IncompleteRead(b"", response.length)
            return response.headers

    def _open(self, request: Request) -> HTTPResponse:
        try:
            response: HTTPResponse = self._opener.open(request, timeout=60)
        except URLError:
            raise
        except OSError as error:
            raise _Broken(repr(error)) from error
        return response


class _Broken(Exception):
    """An OSError from the network, as opposed to one from a full disk."""


class _TokenStaysOnHub(HTTPRedirectHandler):
    """Sends the token along to a renamed repository, and never to another host, like the CDN."""

    def redirect_request(
        self, req: Request, fp: IO[bytes], code: int, msg: str, headers: HTTPMessage, newurl: str
    ) -> Request | None:
        redirected = super().redirect_request(req, fp, code, msg, headers, newurl)
        token = req.get_header("Authorization")
        if redirected and token and urlsplit(newurl)[:2] == urlsplit(req.full_url)[:2]:
            redirected.add_unredirected_header("Authorization", token)
        return redirected


def _read(response: HTTPResponse) -> bytes:
    try:
        return response.read1(_CHUNK_BYTES)
    except OSError as error:
        raise _Broken(repr(error)) from error


def _retry_after(error: HTTPError) -> int:
    seconds = error.headers.get("Retry-After", "")
    return int(seconds) if seconds.isdecimal() else 0


def _refusal(url: str, status: int, has_token: bool) -> str:
    if status in (401, 403) and has_token:
        fix = "check the token, and that its account has accepted the model's terms"
    elif status in (401, 403):
        fix = "the repository is gated, private or misspelt; pass token= if it needs one"
    else:
        fix = "check repository, revision and file"
    return f"the hub answered HTTP {status} for {url}; {fix}"


def _read_token(secret_id: str) -> str:
    region = secret_id.split(":")[3] if secret_id.startswith("arn:") else None
    secret = boto3.client("secretsmanager", region_name=region).get_secret_value(SecretId=secret_id)
    token = secret.get("SecretString", "").strip()
    # The console stores a secret as JSON key/value pairs unless told otherwise.
    if token.startswith("{"):
        try:
            (token,) = (str(value).strip() for value in json.loads(token).values())
        except ValueError:
            token = ""
    # Checked here because http.client would quote a malformed header in its error.
    if not re.fullmatch(r"[!-~]+", token):
        raise StagingError(
            f"the secret {secret_id} does not hold one token; store it as plain text, "
            "or as the only key/value pair"
        )
    return token
