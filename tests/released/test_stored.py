"""What users stored or deployed with any release still opens, and gives the same result.

Each folder of `pinned/` was made by that release's own code. Never edit or delete one.
"""

import base64
import io
import json
import shutil

import gguf
import numpy as np
import pytest

from decision_cdk import Model
from tests.cdk.synth import synth
from tests.evaluation.support import stored
from tests.released import resources, running, training
from tests.released.comparison import assert_holds
from tests.released.pin import PINNED
from tests.released.training import lines

# What does not depend on the machine, the engine or the time.
ASKED = ("id", "group", "state_hash", "request_hash", "question", "question_hash", "scoring")
# Another processor or engine rounds the encoder's vectors differently.
ROUNDING = 0.005
# A new calibration has the newest format, and its warnings may be worded otherwise.
FITTED_AGAIN = {"version": 2, "warnings": []}


def read(path):
    return json.loads(path.read_text())


def each(pattern):
    paths = sorted(PINNED.glob(f"*/{pattern}"))
    return {"params": paths, "ids": [path.relative_to(PINNED).parts[0] for path in paths]}


def nearly(value):
    if isinstance(value, dict):
        return {key: nearly(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(nearly, value))
    return pytest.approx(value, abs=ROUNDING) if isinstance(value, float) else value


def assert_same(released, now):
    """`now` may have further fields."""
    assert {key: now.get(key, "is gone") for key in released} == nearly(released)


def reported_again(stored_run, folder):
    """The second time without the figures, so that they can only come from the predictions."""
    run = shutil.copytree(stored_run, folder / "run")
    running.decisions("report", run)
    metrics = read(run / "metrics.json")
    training.save(run / "metrics.json", {key: metrics[key] for key in ("format", "version", "run")})
    running.decisions("report", run)
    return run


def test_every_format_that_was_released_is_here():
    formats = {
        "calibration": [read(path)["version"] for path in PINNED.rglob("calibration.json")],
        "predictions": [
            row["version"] for path in PINNED.rglob("predictions.jsonl") for row in lines(path)
        ],
        "metrics": [read(path)["version"] for path in PINNED.rglob("metrics.json")],
        "release": [read(path)["release_format"] for path in PINNED.rglob("release.json")],
    }
    assert_holds(
        {"calibration": [1, 2], "predictions": [1, 2], "metrics": [1], "release": [1]}, formats
    )
    assert {path.parent.name for path in PINNED.glob("*/resources.json")} >= {"ec5f61b", "c961dd4"}


_STACKS = {}
for _path in sorted(PINNED.glob("*/resources.json")):
    for _name in read(_path):
        _STACKS.setdefault(_name, []).append(_path.parent)


@pytest.mark.parametrize("stack", _STACKS)
def test_what_holds_state_or_serves_keeps_its_id_and_name(stack):
    for release in _STACKS[stack]:
        now = resources.lasting(resources.stacks(release)[stack])
        assert_holds(read(release / "resources.json")[stack], now, f"{release.name}: {stack}")


@pytest.fixture(**each("release.json"))
def release_file(request):
    return request.param


def test_a_release_file_hosts_the_same_bytes(release_file):
    assert_holds(read(release_file.with_name("hosted.json")), resources.hosted(release_file))


@pytest.fixture(**each("run"))
def release(request):
    return request.param.parent


def test_a_stored_run_gives_the_same_metrics_and_calibration(release, tmp_path):
    run = reported_again(release / "run", tmp_path)
    running.calibrate(run, run / "calibration.json")

    assert (run / "report.html").is_file()
    assert_holds(stored(release / "run")[1], stored(run)[1])
    fitted = read(run / "calibration.json")
    assert_holds(read(release / "calibration.json") | FITTED_AGAIN, fitted)


def test_a_new_run_asks_what_the_stored_one_did_and_its_calibration_applies(release, tmp_path):
    with running.runtime(release / "calibration.json") as server:
        running.evaluate(server, tmp_path)

    [rule] = read(release / "calibration.json")["rules"]
    for old, new in zip(stored(release / "run")[0], stored(tmp_path)[0], strict=True):
        assert_holds({key: old[key] for key in ASKED}, new)
        assert new.keys() >= old.keys()
        weights = [p ** (1 / rule["temperature"]) for p in new["raw_probabilities"]]
        assert new["probabilities"] == pytest.approx([each / sum(weights) for each in weights])


def test_an_endpoint_takes_the_stored_calibration(release, tmp_path):
    calibration, path = read(release / "calibration.json"), tmp_path / "calibration.json"
    calibration["scoring"]["model_sha256"] = synth().environment["SEMIF_MODEL_SHA256"]
    path.write_text(json.dumps(calibration))

    assert "SEMIF_CALIBRATION" in synth(calibration=path).environment


@pytest.fixture(scope="module", **each("trained"))
def trained(request):
    return request.param


@pytest.fixture(scope="module")
def served(trained):
    with training.serving(trained) as server:
        yield server


def assert_answers(server, path):
    assert lines(path)
    for asked in lines(path):
        answers = server.ok(asked["request"])["answers"]
        for name, answer in asked["answers"].items():
            assert_same(answer, answers[name])


def test_every_kind_of_learner_counts_in_the_first_trained_model():
    """Or its answers could stay the same when one of them is misread."""
    field = gguf.GGUFReader(PINNED / "c961dd4/trained/tickets.gguf").fields
    packed = base64.b64decode(field["decisions.classifier.arrays"].contents())
    with np.load(io.BytesIO(packed)) as arrays:
        heads = [zip(arrays[f"{at}.experts"], arrays[f"{at}.shares"], strict=True) for at in "012"]
        counted = {str(name) for head in heads for name, share in head if share > 0.1}
    assert counted == {"Meaning", "Wording", "Trees"}


def test_a_trained_model_gives_the_same_answers(trained, served):
    assert_answers(served, trained / "answers.jsonl")


def test_a_calibration_of_a_trained_model_gives_the_same_answers(trained):
    with training.serving(trained, trained / "calibration.json") as server:
        assert_answers(server, trained / "calibrated.jsonl")


def test_an_endpoint_takes_a_trained_model_and_its_calibration(trained):
    model = Model.from_file(trained / "tickets.gguf")
    environment = synth(model=model, calibration=trained / "calibration.json").environment

    fitted = read(trained / "calibration.json")["scoring"]["model_sha256"]
    assert environment["SEMIF_MODEL_SHA256"] == fitted
    assert "SEMIF_CALIBRATION" in environment


def test_a_question_file_asks_the_same_questions(trained):
    # As text, because the order of the options is part of a question.
    sent = json.dumps(training.as_sent(trained / "questions.json"))
    assert sent == json.dumps(read(trained / "questions-as-sent.json"))


@pytest.mark.parametrize("sheet", training.SHEETS)
def test_a_review_sheet_gives_the_same_cases(trained, served, sheet, tmp_path):
    training.evaluate(served, trained, sheet, tmp_path)

    same = (*ASKED[2:], "row", "state", "expected", "probabilities", "needs_review")
    for old, new in zip(stored(trained / "run")[0], stored(tmp_path)[0], strict=True):
        assert_same({key: old[key] for key in same}, new)
        assert new.get("picked") == old.get("picked")


@pytest.mark.parametrize("sheet", training.SHEETS)
def test_a_review_sheet_gives_the_same_calibration(trained, sheet, tmp_path):
    training.calibrate(trained / sheet, fitted := tmp_path / "calibration.json")

    released = read(trained / "calibration.json") | FITTED_AGAIN
    if trained.parent.name == "c961dd4":
        # It let through one of the 22 answers that is likelier wrong than right.
        [rule] = released["rules"]
        rule["automated_share"], rule["promises"][0]["review_share"] = 0.9545, 0.0455
    assert_holds(released, read(fitted))


def test_a_stored_run_of_a_sheet_gives_the_same_metrics(trained, tmp_path):
    run = reported_again(trained / "run", tmp_path)

    assert_holds(stored(trained / "run")[1], stored(run)[1])


def test_a_journal_resumes_without_asking_its_rows_again(trained, served, tmp_path):
    for name in ("inbox.csv", "questions.json", training.JOURNAL):
        shutil.copy(trained / name, tmp_path)

    assert training.predict(served, tmp_path) == (0, read(trained / "asked-on-resuming.json"))
    outputs = (lines(folder / "labelled.jsonl") for folder in (trained, tmp_path))
    for old, new in zip(*outputs, strict=True):
        assert_same(old, new)
