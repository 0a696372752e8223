"""Real runtimes on real engines, and the requests that tests send them."""

import http.client
import json
import random
import re
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from decision_lab.local.engine import packaged_engine, recent_engine
from decision_lab.local.models import LocalModel, converted_model
from decision_lab.local.runtime import running_runtime
from tools.hybrid_model import hybrid_model

ENGINES = {"packaged": packaged_engine, "recent": recent_engine}
WORDS = "order parcel refund late card bank door blue monday paid wrong twice help small".split()  # noqa: SIM905


@cache
def model(name):
    if name == "hybrid":
        return LocalModel(path=hybrid_model(), source="hybrid")
    return converted_model("smollm2-135m", quantize=False)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    content: bytes

    @property
    def json(self):
        return json.loads(self.content)


class Caller:
    def __init__(self, url):
        self.url = url

    def connect(self):
        return http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=300)

    def send(self, method, path, body=None, headers=None):
        with closing(self.connect()) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def post(self, body, path="/invocations"):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.send("POST", path, data, {"Content-Type": "application/json"})

    def ok(self, body, path="/invocations"):
        reply = self.post(body, path)
        assert reply.status == 200, reply.content
        return reply.json

    def decide(self, decision, **extra):
        return self.ok({"decision": decision, **extra})["result"]

    def ping(self):
        return self.send("GET", "/ping").status


class Server(Caller):
    def __init__(self, runtime, log, weights):
        super().__init__(runtime.url)
        self.process, self.log, self.weights = runtime.process, log, weights

    def events(self, name):
        return [record for record in self.log if record.get("event") == name]

    @property
    def engine_pid(self):
        return self.events("engine_loaded")[-1]["pid"]


@contextmanager
def server(engine="recent", weights="hybrid", log=None, **settings):
    log = [] if log is None else log
    chosen = model(weights) if isinstance(weights, str) else weights
    binary = ENGINES[engine]() if isinstance(engine, str) else engine
    # One thread: on a busy machine, two spin while they wait for each other.
    # What a copy costs there varies too, so by default it does not decide what is reused.
    steady = {"SEMIF_THREADS": "1", "SEMIF_ALWAYS_REUSE": "true"}
    environment = steady | {name: str(value) for name, value in settings.items()}
    with running_runtime(chosen, binary, environment, log.append) as runtime:
        yield Server(runtime, log, chosen)


def bare_engine(engine, *flags):
    """The command line of a llama-server with no runtime in front of it."""
    small = ("--ctx-size", 256, "--parallel", 1, "--threads", 1, "--fit", "off", "--no-warmup")
    return [str(part) for part in (ENGINES[engine](), "-m", model("hybrid").path, *small, *flags)]


def words(count, seed):
    """About `count` tokens."""
    return " ".join(random.Random(seed).choices(WORDS, k=count))


def decision(state="My parcel is late.", question="Which team?", options=3, id="d"):
    descriptions = (
        [words(2, index) for index in range(options)] if isinstance(options, int) else options
    )
    menu = [{"id": f"o{index}", "description": text} for index, text in enumerate(descriptions)]
    return {"id": id, "state": state, "question": question, "options": menu}


def peak_mib(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


TYPED_QUESTIONS = {
    "team": {
        "type": "choice",
        "instructions": "Which team?",
        "criteria": {"shipping": "Parcels", "pay": None, "other": None},
    },
    "urgency": {"type": "score", "criteria": ["low", {"level": "medium"}, "high"]},
    "angry": {"type": "noul", "instructions": "Angry?"},
}
