"""Runs in a new network namespace: starts a container, calls it, stops it, and prints what it saw.

Usage: as_sagemaker.py REQUEST COMMAND...
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

import psutil

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
STARTUP_SECONDS = 480
STOP_SECONDS = 30


def call(method, path, body=None):
    with closing(HTTPConnection("127.0.0.1", 8080, timeout=60)) as connection:
        connection.request(method, path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read().decode()


def wait_for_ping(container):
    deadline = time.monotonic() + STARTUP_SECONDS
    while container.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            if call("GET", "/ping")[0] == 200:
                return
        time.sleep(0.2)
    sys.exit("the container never passed /ping")


def main(request, *command):
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    container = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    family = []
    try:
        wait_for_ping(container)
        family = psutil.Process(container.pid).children(recursive=True)
        [entry_point] = {each.parent() for each in family if each.name() == "llama-server"}
        status, body = call("POST", "/invocations", request)
        with open(f"/proc/{entry_point.pid}/mounts") as mounts:  # noqa: PTH123
            options = {line.split()[1]: line.split()[3].split(",") for line in mounts}
        seen = {
            "status": status,
            "body": body,
            "addresses": [name for name, s in psutil.net_if_stats().items() if s.isup],
            "mounts": options,
            "user": entry_point.uids().effective,
            "listens_on": [
                c.laddr.ip for c in entry_point.net_connections() if c.laddr.port == 8080
            ],
        }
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
