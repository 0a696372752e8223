"""What `decisions train` writes: the same each time, whole, and with its questions."""

import json
import os
import subprocess
import sys

import gguf
import pytest

from decision_cli.main import main
from decision_client import load_questions
from decision_core.classifier import KEY
from decision_core.errors import StartupError
from decision_core.model_file import read_model_file
from decision_lab.errors import LocalError
from tests.cli.test_train import FEW, TEAM, serving
from tests.support.trained_models import QUESTIONS, trained_model, write_table


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("SEMIF_THREADS", "1")


def train(folder, cases, *flags):
    assert main(["train", str(cases), f"--out={folder / 'it.gguf'}", *flags]) == 0
    return folder / "it-report/trained-questions.json"


def test_the_same_command_writes_the_same_bytes(tmp_path):
    table, written = write_table(tmp_path / "cases.csv", FEW), set()
    program = "import sys; from decision_cli.main import main; sys.exit(main(sys.argv[1:]))"
    for seed in "12":  # Python orders its sets anew in each process
        out = tmp_path / f"{seed}.gguf"
        command = [sys.executable, "-c", program, "train", str(table), *TEAM, f"--out={out}"]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
        written.add(out.read_bytes())
    assert len(written) == 1


def test_damage_that_the_probe_text_does_not_touch_is_refused(tmp_path):
    data = bytearray(trained_model().read_bytes())
    tensors = {each.name: each for each in gguf.GGUFReader(trained_model()).tensors}
    start = tensors["token_embd.weight"].data_offset + (16 << 20)
    data[start : start + (1 << 20)] = bytes(1 << 20)
    (path := tmp_path / "spoilt.gguf").write_bytes(data)

    with pytest.raises(StartupError, match=r"spoilt\.gguf is damaged: its encoder"):
        read_model_file(path)


def test_a_file_with_no_checksum_of_its_encoder_is_still_probed(tmp_path):
    data = trained_model().read_bytes().replace(f"{KEY}.encoder".encode(), b"x" * (len(KEY) + 8))
    (path := tmp_path / "old.gguf").write_bytes(data[:-4_000_000] + bytes(4_000_000))

    with pytest.raises(LocalError, match="does not give the vectors"), serving(path):
        pass


def test_a_case_that_the_endpoint_would_refuse_gets_a_note(tmp_path, capsys):
    long = [FEW[0] | {"text": "late " * count} for count in (4000, 4200)]

    train(tmp_path, write_table(tmp_path / "cases.csv", [*long, *FEW]), *TEAM)

    shown = capsys.readouterr().out
    assert "by default refuses a state of over 4,096 tokens. Such cases: 1," in shown
    assert "row 3, with 4,234" in shown


def test_the_question_file_evaluates_cases_that_lack_a_class(tmp_path, capsys):
    questions = train(tmp_path, write_table(tmp_path / "cases.csv", FEW), *TEAM)
    assert f"--questions {questions}" in capsys.readouterr().out
    table = write_table(tmp_path / "new.csv", [row for row in FEW if row["team"] == "billing"])

    with serving(tmp_path / "it.gguf") as served:
        flags = [f"--questions={questions}", "--label-column=team", f"--url={served.url}"]
        run = [f"--out={tmp_path / 'run'}", "--min-accuracy=0.95"]
        assert main(["evaluate", str(table), *flags, *run]) == 0


def test_questions_that_share_a_name_are_all_in_the_file(tmp_path):
    records = [
        {"state": row["text"], "questions": {"q": QUESTIONS[name]}, "expected": {"q": row[name]}}
        for name in ("team", "urgent")
        for row in FEW
    ]
    (cases := tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, records)))

    asked = load_questions(train(tmp_path, cases))

    assert {name: each.to_json() for name, each in asked.items()} == {
        "q": QUESTIONS["team"],
        "q_2": QUESTIONS["urgent"],
    }
