"""`decisions train --method lora`, with real PyTorch, llama.cpp's converter and both engines."""

import json
from dataclasses import dataclass
from pathlib import Path

import gguf
import pytest

from decision_cli.main import main
from decision_lab.evaluation.predictions import read_run
from decision_lab.local.engine import packaged_engine, recent_engine
from decision_lab.local.models import LocalModel
from decision_lab.training.tuning.conversion import quantize
from tests.captures.support import TEAMS, Captures, fill, reply, request, rows_of
from tests.support.servers import server
from tests.tuning.support import (
    HERE,
    QUESTION,
    tiny_qwen,
    with_pytorch,
    write_tickets,
)


@dataclass
class Run:
    folder: Path
    printed: str
    seen: dict

    @property
    def model(self):
        return LocalModel(path=self.folder / "team.gguf", source="team")

    def answers(self, subject="held-out", model="tuned"):
        return read_run(self.folder / "team-report" / subject / model)

    def read(self, name):
        return json.loads((self.folder / "team-report" / name).read_text())


def tuned(folder, base, *flags, **variables):
    write_tickets(folder / "cases.csv")
    command = ["train", "cases.csv", *QUESTION, "--method=lora", f"--base={base}", *flags]
    result = with_pytorch(
        HERE / "observe.py", "seen.json", *command, "--out=team.gguf", cwd=folder, **variables
    )
    seen = json.loads((folder / "seen.json").read_text())
    assert seen["statuses"][-1] == 0, result.stderr
    return Run(folder, result.stdout + result.stderr, seen)


@pytest.fixture(scope="module")
def smollm2(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smollm2")
    return tuned(folder, "smollm2-135m", "--quantize=f32", "--epochs=2", GENERAL_CASES="3")


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen")
    return tuned(
        folder,
        tiny_qwen(),
        "--quantize=f32",
        "--epochs=2",
        "--learning-rate=0.004",
        INTERRUPT_AT="11",
    )


@pytest.fixture(params=["smollm2", "qwen"])
def run(request):
    return request.getfixturevalue(request.param)


def served(model, engine, answers):
    with server(engine, model) as running:
        replies = [running.ok({"state": a.state, "questions": {"q": a.question}}) for a in answers]
    return [list(reply["answers"]["q"]["probabilities"].values()) for reply in replies]


def farthest(found, expected):
    rows = zip(found, expected, strict=True)
    return max(abs(a - b) for one, other in rows for a, b in zip(one, other, strict=True))


def test_the_held_out_loss_falls(smollm2):
    first, *later = (check["loss"] for check in smollm2.read("checks.json"))
    print(f"held-out loss: {first}, then {later}")
    assert min(later) < 0.8 * first


def test_the_report_measures_the_best_weights_against_the_base(run):
    first, *later = (check["loss"] for check in run.read("checks.json"))
    differences = run.read("held-out/comparison.json")["differences"]
    [loss] = [each for each in differences if each["measure"] == "log_loss"]

    assert (loss["first"], loss["second"]) == pytest.approx((first, min(later)), abs=1e-3)


@pytest.mark.parametrize("engine", ["packaged", "recent"])
def test_the_served_file_matches_pytorch(run, engine):
    error = farthest(served(run.model, engine, run.answers()), run.seen["probabilities"])
    print(f"largest difference from PyTorch: {error:.1e}")

    assert error < 1e-3
    untuned = [each.probabilities for each in run.answers(model="base")]
    assert farthest(untuned, run.seen["probabilities"]) > 0.05


def test_sharing_the_prompts_start_and_recomputing_both_give_the_plain_gradient(run):
    assert max(run.seen["gradient_errors"]) < 1e-3


def test_the_report_asks_both_models_the_general_questions(qwen):
    assert qwen.read("general/comparison.json")["count"] == 60
    assert not any(x.failed for x in qwen.answers("general") + qwen.answers("general", "base"))
    assert "team-report/general/comparison.html" in qwen.printed


def test_nothing_but_the_model_and_its_report_is_left(run):
    left = {path.name for path in run.folder.iterdir()}
    assert left == {"cases.csv", "seen.json", "team.gguf", ".team.gguf.receipt", "team-report"}


def test_an_interrupted_run_resumes_exactly_but_not_with_other_settings(qwen):
    steps = [step for step, _ in qwen.seen["steps"]]
    before, after = qwen.seen["steps"][:11], qwen.seen["steps"][11:]
    repeated = [each for each in after if each[0] < 11]

    assert qwen.seen["statuses"] == [130, 2, 0]
    assert "holds a run with other cases, settings or base model" in qwen.printed
    assert steps[11] >= 9
    assert steps[-1] == 17
    assert repeated == before[steps[11] :]


def test_a_damaged_checkpoint_gives_way_to_the_one_before(qwen, tmp_path):
    flags = ["--quantize=f32", "--epochs=2", "--learning-rate=0.004"]
    run = tuned(tmp_path, tiny_qwen(), *flags, INTERRUPT_AT="11", DAMAGE="1", GENERAL_CASES="3")

    assert "is damaged, so it is skipped" in run.printed
    assert "Resuming after step" in run.printed
    assert run.seen["steps"][-1] == qwen.seen["steps"][-1]
    assert not list(tmp_path.glob("*checkpoint*"))


@pytest.mark.parametrize("engine", [packaged_engine, recent_engine])
def test_each_engine_quantizes_to_a_file_that_the_other_serves(qwen, engine, tmp_path):
    quantize(engine(), qwen.model.path, target := tmp_path / "small.gguf")
    other = "recent" if engine is packaged_engine else "packaged"
    found = served(LocalModel(path=target, source="small"), other, qwen.answers())

    assert {"Q4_K", "Q6_K"} <= {each.tensor_type.name for each in gguf.GGUFReader(target).tensors}
    assert farthest(found, qwen.seen["probabilities"]) < 0.2


def test_it_learns_from_a_review_sheet_and_holds_out_only_random_rows(tmp_path):
    """Also that tuning loads beside a transformer_engine that needs a GPU driver."""
    captured, sheet = Captures(tmp_path / "capture"), tmp_path / "review.csv"
    for number in range(40):
        captured.add(request(f"{TEAMS[number % 2]} case {number}"), reply("billing", review=True))
    main(["captures", "export", str(captured), f"--out={sheet}", "--random=15", "--flagged=25"])
    fill(sheet, lambda row: row["text"].split()[0])
    # AWS's PyTorch containers have this package, and the image is built where there is no GPU.
    (tmp_path / "transformer_engine.py").write_text("raise OSError('libcuda.so.1: no such file')")
    command = ["train", sheet, "--method=lora", f"--base={tiny_qwen()}", "--epochs=1"]

    result = with_pytorch("-m", "decision_client", *command, "--out=team.gguf", cwd=tmp_path)

    held_out = read_run(tmp_path / "team-report/held-out/tuned")
    random = {row["text"] for row in rows_of(sheet) if row["picked"] == "random"}
    assert "Tuning on 37 cases, with 3 more held out" in result.stderr
    assert {each.state for each in held_out} <= random
    assert [each.failed for each in held_out] == [False] * 3
