"""What it takes to serve other machines: an address, a bearer key and TLS."""

import hashlib
import hmac
import ipaddress
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from decision_client import ConfigurationError

#: Not a flag, which other users of the machine and the shell's history would see.
KEY_VARIABLE = "DECISIONS_KEY"
SHORTEST_KEY = 32
#: Refuses "aaaa..." and "12341234...". A random key in hex has fewer once in ten million.
_FEWEST_DISTINCT = 8


@dataclass(frozen=True)
class Host:
    address: str
    key: str = field(repr=False)
    tls: ssl.SSLContext | None = None

    def __post_init__(self) -> None:
        if not self.key:
            problem = "is not set"
        elif not re.fullmatch(r"[!-~]+", self.key):
            problem = 'must be the key alone: ASCII text, with no space and no "Bearer"'
        elif len(self.key) < SHORTEST_KEY or len(set(self.key)) < _FEWEST_DISTINCT:
            problem = f"could be guessed: it must be {SHORTEST_KEY} random characters or more"
        else:
            return
        raise ConfigurationError(
            f"--host serves only callers that have a key, and {KEY_VARIABLE} {problem}. "
            f"Make one with: export {KEY_VARIABLE}=$(openssl rand -hex 32)"
        )

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.address).is_loopback
        except ValueError:
            return self.address == "localhost"

    def admits(self, authorization: str) -> bool:
        scheme, _, key = authorization.partition(" ")
        # Digests have one length, so the time tells neither the key's text nor its length.
        is_ours = hmac.compare_digest(_digest(key.strip(" ")), _digest(self.key))
        return is_ours and scheme.lower() == "bearer"


def tls_context(certificate: Path, key: Path | None) -> ssl.SSLContext:
    """Without `key`, the certificate's file must hold the private key too."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        for file in filter(None, (certificate, key)):
            file.open("rb").close()  # ssl's own error names no file
        # An empty password, since OpenSSL would ask for one where nobody can answer.
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError as error:
        raise ConfigurationError(
            "--tls-cert and --tls-key must be a certificate and its own private key, "
            f"in PEM format and with no passphrase: {error}"
        ) from error
    except OSError as error:
        raise ConfigurationError(f"cannot read {error.filename}: {error.strerror}") from error
    return context


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
