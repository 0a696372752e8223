"""A server at a URL, such as `decisions local`."""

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
    Reply,
    is_loopback,
)
from decision_client.connections.failures import container_error, network_errors
from decision_client.errors import ConfigurationError


class UrlConnection:
    def __init__(self, url: str, timeout_seconds: float) -> None:
        self._url = _invocation_url(url)
        self._timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=timeout_seconds)
        self._pool = _pool_for(self._url)

    def send(self, body: bytes, content_type: str) -> Reply:
        with network_errors("the server"):
            response = self._post(body, {"Content-Type": content_type})
        request_id = response.headers.get(REQUEST_ID_HEADER)
        if response.status >= 300:
            raise container_error(response.status, response.data, request_id)
        return Reply(response.data, response.headers.get("Content-Type", JSON), request_id)

    def close(self) -> None:
        self._pool.clear()

    def _post(self, body: bytes, headers: dict[str, str]) -> "urllib3.BaseHTTPResponse":
        """Raises what boto3 would, so that both kinds of connection fail in the same ways."""
        try:
            return self._pool.request(
                "POST", self._url, body=body, headers=headers, timeout=self._timeout, retries=False
            )
        except urllib3.exceptions.SSLError as error:
            raise boto.SSLError(endpoint_url=self._url, error=error) from error
        except (urllib3.exceptions.ConnectTimeoutError, urllib3.exceptions.ProxyError) as error:
            raise boto.ConnectionError(error=error) from error
        except urllib3.exceptions.ProtocolError as error:
            raise boto.ConnectionClosedError(endpoint_url=self._url) from error


def _pool_for(url: str) -> urllib3.PoolManager:
    parts, authorities = urlsplit(url), _certificate_authorities()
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
    """Those that boto3 trusts, else the system's. Python may find none of its own on a Mac."""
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
