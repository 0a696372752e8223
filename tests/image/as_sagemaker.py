"""Runs in a new network namespace: starts a container, calls it, stops it, and prints what it saw.

Usage: as_sagemaker.py REQUEST OWN_SERVER COMMAND...

OWN_SERVER is JSON: null, or the `address`, `key`, `certificate` and `health_check` of a container
that SageMaker does not run.
"""

import fcntl
import json
import socket
import ssl
import struct
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPSConnection

import psutil

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
STARTUP_SECONDS = 480
STOP_SECONDS = 30


def connect(own):
    if own is None:
        return HTTPConnection("127.0.0.1", 8080, timeout=60)
    trust = ssl.create_default_context(cafile=own["certificate"])
    return HTTPSConnection(own["address"], 8080, timeout=60, context=trust)


def call(own, method, path, body=None, key=None):
    login = {"Authorization": f"Bearer {key}"} if key else {}
    with closing(connect(own)) as connection:
        connection.request(method, path, body, {"Content-Type": "application/json"} | login)
        response = connection.getresponse()
        return response.status, response.read().decode()


def wait_for_ping(container, own):
    deadline = time.monotonic() + STARTUP_SECONDS
    while container.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            if call(own, "GET", "/ping")[0] == 200:
                return
        time.sleep(0.2)
    sys.exit("the container never passed /ping")


def addresses_of(process):
    return [each.laddr.ip for each in process.net_connections() if each.laddr.port == 8080]


def main(request, own_server, *command):
    own = json.loads(own_server)
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    container = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    family = []
    try:
        wait_for_ping(container, own)
        family = psutil.Process(container.pid).children(recursive=True)
        [entry_point] = filter(addresses_of, [psutil.Process(container.pid), *family])
        status, body = call(own, "POST", "/invocations", request, own and own["key"])
        with open(f"/proc/{entry_point.pid}/mounts") as mounts:  # noqa: PTH123
            options = {line.split()[1]: line.split()[3].split(",") for line in mounts}
        seen = {
            "status": status,
            "body": body,
            "addresses": [name for name, s in psutil.net_if_stats().items() if s.isup],
            "mounts": options,
            "user": entry_point.uids().effective,
            "listens_on": addresses_of(entry_point),
            "engines": sum(each.name() == "llama-server" for each in family),
        }
        if own:
            seen["status_without_key"] = call(own, "POST", "/invocations", request)[0]
            seen["health_check"] = subprocess.call(own["health_check"], stdout=sys.stderr)
        entry_point.terminate()
        seen["exit_code"] = container.wait(STOP_SECONDS)
        seen["survivors"] = [process.name() for process in psutil.wait_procs(family, 5)[1]]
        print(json.dumps(seen))
    finally:
        with suppress(psutil.NoSuchProcess):
            family += psutil.Process(container.pid).children(recursive=True)
        for process in (*family, container):
            with suppress(psutil.NoSuchProcess):
                process.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
