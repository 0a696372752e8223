"""A server at a URL, such as `decisions local` or a `DecisionApi`."""

import json
import os
import re
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import botocore.exceptions as boto
import urllib3

from decision_client.connections import (
    CONNECT_SECONDS,
    JSON,
    POOL_SIZE,
    REQUEST_ID_HEADER,
    ConnectionOptions,
    Reply,
    is_loopback,
)
from decision_client.connections.bounded import bound_pools, require_small
from decision_client.connections.failures import container_error, network_errors
from decision_client.connections.waiting import Waiting
from decision_client.errors import ConfigurationError, EndpointError, NoCapacityError
from decision_client.pausing import Steps, one_step

#: A shorter key is a placeholder, and hiding every "x" would garble the server's message.
_SHORTEST_SECRET = 8
_CHUNK_BYTES = 1 << 16


class UrlConnection:
    def __init__(self, url: str, options: ConnectionOptions, api_key: str | None = None) -> None:
        self._url = _invocation_url(url)
        self._key = None if api_key is None else _checked_key(api_key, self._url)
        self._timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=options.timeout_seconds)
        self._waiting = Waiting("the endpoint behind the url", options.wait_seconds)
        self._pool = pool = _pool_for(self._url, options.ca_bundle)
        pool.pool_classes_by_scheme = bound_pools(
            pool.pool_classes_by_scheme, options.timeout_seconds
        )

    def send(self, body: bytes, content_type: str) -> Reply:
        login = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        with network_errors("the server"):
            response, data = self._post(body, {"Content-Type": content_type} | login)
        request_id = response.headers.get(REQUEST_ID_HEADER)
        if response.status >= 300:
            raise self._refusal(response, data, request_id)
        # The client's error would quote a reply that is not JSON.
        content = data if data[:1] == b"{" else self._without_key(data)
        return Reply(content, response.headers.get("Content-Type", JSON), request_id)

    def sending(self, body: bytes, content_type: str) -> Steps[Reply]:
        """`send`, repeated while an API says that its endpoint has no instance yet."""
        return self._waiting.for_capacity(lambda: one_step(lambda: self.send(body, content_type)))

    def close(self) -> None:
        self._waiting.stop()
        self._pool.clear()

    def _refusal(
        self, response: "urllib3.BaseHTTPResponse", data: bytes, request_id: str | None
    ) -> EndpointError:
        error = container_error(response.status, self._without_key(data), request_id)
        if error.code == NoCapacityError.code:
            return NoCapacityError(str(error), request_id=request_id, body=error.body)
        # Any attempt before a rate limit's own time is up would be refused again.
        advice = response.headers.get("Retry-After", "").strip()
        if response.status == 429 and advice.isdecimal():
            error._retry_after_seconds = float(advice)
        return error

    def _without_key(self, content: bytes) -> bytes:
        """Some servers quote the key that they refuse."""
        if self._key and len(self._key) >= _SHORTEST_SECRET:
            quoted = json.dumps(self._key)[1:-1]
            for spelling in (quoted.replace("/", r"\/"), quoted, self._key):
                content = content.replace(spelling.encode(), b"[api_key]")
        return content

    def _post(
        self, body: bytes, headers: dict[str, str]
    ) -> tuple["urllib3.BaseHTTPResponse", bytes]:
        """Raises what boto3 would, so that both kinds of connection fail in the same ways."""
        try:
            response = self._pool.request(
                "POST",
                self._url,
                body=body,
                headers=headers,
                timeout=self._timeout,
                retries=False,
                preload_content=False,
            )
            return response, _content(response)
        except urllib3.exceptions.SSLError as error:
            raise boto.SSLError(endpoint_url=self._url, error=error) from error
        except (urllib3.exceptions.ConnectTimeoutError, urllib3.exceptions.ProxyError) as error:
            raise boto.ConnectionError(error=error) from error
        except urllib3.exceptions.ProtocolError as error:
            raise boto.ConnectionClosedError(endpoint_url=self._url) from error


def _content(response: "urllib3.BaseHTTPResponse") -> bytes:
    """Piece by piece, since a small reply may be a large one compressed."""
    content = bytearray()
    try:
        while piece := response.read(_CHUNK_BYTES):
            content += piece
            require_small(len(content))
    except BaseException:
        response.close()  # or the next request would read the rest
        raise
    finally:
        response.release_conn()
    return bytes(content)


def _checked_key(key: str, url: str) -> str:
    """Checked here because Python's own refusal of a header would quote it."""
    # A key that was read from a file often ends in a line break.
    if not (isinstance(key, str) and re.fullmatch(r"[!-~]+", key.strip())):
        raise ConfigurationError(
            'api_key must be the key alone: ASCII text, not empty, with no space and no "Bearer"'
        )
    if urlsplit(url).scheme != "https" and not is_loopback(url):
        raise ConfigurationError("api_key would cross the network unencrypted; use an https url")
    return key.strip()


def _pool_for(url: str, ca_bundle: str | os.PathLike[str] | None) -> urllib3.PoolManager:
    parts = urlsplit(url)
    # Absolute, since it is read again for each new connection.
    authorities = str(Path(ca_bundle).absolute()) if ca_bundle else _certificate_authorities()
    proxy = getproxies().get(parts.scheme)
    if not proxy or is_loopback(url) or proxy_bypass(parts.netloc):
        return urllib3.PoolManager(maxsize=POOL_SIZE, ca_certs=authorities)
    proxy = proxy if "://" in proxy else f"http://{proxy.removeprefix('//')}"
    login = unquote(urlsplit(proxy).netloc.rpartition("@")[0])
    headers = urllib3.make_headers(proxy_basic_auth=login or None)
    return urllib3.proxy_from_url(
        proxy, proxy_headers=headers, maxsize=POOL_SIZE, ca_certs=authorities
    )


def _certificate_authorities() -> str | None:
    """The CA bundle that boto3 uses, if any. On a Mac, Python may find none of its own."""
    packages = filter(None, map(find_spec, ("certifi", "botocore")))
    bundles = (Path(package.origin or "").with_name("cacert.pem") for package in packages)
    return next((str(bundle) for bundle in bundles if bundle.is_file()), None)


def _invocation_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ConfigurationError(f"url ({url!r}) must look like http://127.0.0.1:8080")
    path = parts.path.rstrip("/")
    if not path.endswith(("/invocations", "/systemone")):
        path = f"{path.removesuffix('/v1')}/invocations"
    return parts._replace(path=path).geturl()
