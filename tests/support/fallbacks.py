"""For tests of a runtime with two engines."""

import json
import os
import signal
from contextlib import contextmanager, suppress

from tests.support.servers import eventually


def engine_pid(running, role):
    return [line["pid"] for line in running.events("engine_loaded") if line["engine"] == role][-1]


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def waiting_for_fallback(running, pool, body, count):
    """Sends `body` until `count` calls, the most allowed, wait for a fallback that is stopped."""
    calls = []

    def is_full():
        calls[:] = [call for call in calls if not call.done()]
        calls.extend(pool.submit(running.post, body) for _ in range(count + 1 - len(calls)))
        eventually(lambda: any(call.done() for call in calls))
        # One that found no room before it was routed says nothing about the fallback.
        replies = [call.result() for call in calls if call.done()]
        return any(reply.status == 200 or b"the fallback" in reply.content for reply in replies)

    eventually(is_full)
    return [call for call in calls if not call.done()]


def send_lines(running, lines):
    body, headers = "\n".join(map(json.dumps, lines)), {"Content-Type": "application/jsonlines"}
    reply = running.send("POST", "/invocations", body, headers)
    return [json.loads(line) for line in reply.content.splitlines()]


def counted(running, metric):
    """Once the runtime has stopped, and so has written all its metrics."""
    return sum(line.get(metric, 0) for line in running.log if "_aws" in line)
