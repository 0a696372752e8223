"""The environment that has PyTorch, a tiny Qwen3.5, and cases that are quick to learn."""

import csv
import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from decision_lab.cases.reading import read_cases
from decision_lab.local.cache import cache_entry
from decision_lab.local.llama_source import llama_source
from decision_lab.local.models import download_checkpoint

HERE = Path(__file__).parent
QUESTION = ["--question", "Which team?"]
# One thread: on a busy machine, two spin while they wait for each other. And without its bytecode,
# PyTorch takes several times as long to import.
STEADY = {"SEMIF_THREADS": "1", "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
_THINGS = ["fault", "question", "delay", "error"]
_FORMS = ["A {}.", "Help with a {}.", "Another {}!", "One more {}.", "About my {}."]


def lora_python():
    if not (python := HERE.parents[1] / ".venv-lora/bin/python").exists():
        pytest.fail("PyTorch's environment is missing; run `make lora`", pytrace=False)
    return python


def with_pytorch(*command, cwd=None, **variables):
    environment = os.environ | STEADY | variables
    result = subprocess.run(
        [lora_python(), *map(str, command)],
        cwd=cwd,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def tiny_qwen():
    script = HERE / "make_tiny_qwen.py"
    with cache_entry(f"tiny-qwen-{hashlib.sha256(script.read_bytes()).hexdigest()[:12]}") as folder:
        if not (folder / "chat_template.jinja").exists():
            template = llama_source() / "models/templates/Qwen3.5-4B.jinja"
            with_pytorch(script, folder, download_checkpoint("smollm2-135m"), template)
    return folder


def write_tickets(path):
    """Each names its team, so a model need only learn which letter stands for that."""
    rows = [
        (form.format(f"{team} {thing}"), team, "private")
        for thing in _THINGS
        for form in _FORMS
        for team in ("billing", "shipping")
    ]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label", "note"), *rows])
    return path


def read_records(folder, records):
    (path := folder / "cases.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    return read_cases(path, None).cases
