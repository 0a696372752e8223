"""A key and a certificate for `decisions local --host`, made as the manual makes them."""

import subprocess

from tests.client.manual import examples

#: Loopback, but not the address to which the client would send a key unencrypted.
ADDRESS = "127.0.0.2"


def key_and_certificate(folder):
    """Writes cert.pem and key.pem, and returns the bearer key."""
    [script] = examples("own-server.md", "On your server", "sh")
    script = script.partition("decisions local")[0].replace(
        "DNS:decisions.internal", f"IP:{ADDRESS}"
    )
    command = ["sh", "-ec", f'{script}\necho "$DECISIONS_KEY"']
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=True
    ).stdout.strip()
