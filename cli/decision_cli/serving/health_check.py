"""The container's health check, since its base has no curl. The argument is the server's port."""

import ssl
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection


def is_healthy(port: int) -> bool:
    # The certificate is for the name that other machines use, and nothing secret is sent.
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    for connection in (
        HTTPConnection("127.0.0.1", port, timeout=4),
        HTTPSConnection("127.0.0.1", port, timeout=4, context=unverified),
    ):
        with suppress(OSError, HTTPException), closing(connection):
            connection.request("GET", "/ping")
            return connection.getresponse().status == 200
    return False


if __name__ == "__main__":
    sys.exit(0 if is_healthy(int(sys.argv[1])) else 1)
