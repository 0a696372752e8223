"""SageMaker copies each file of the checkpoint folder to S3 at any moment, unless its name ends in
`.sagemaker-ignore`. It marks a copy's start and end with files of its own."""

import zipfile

import pytest

from decision_lab.training.tuning.checkpoints import Checkpoints


def write(file, text):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("state", text * 100)


def save(checkpoints, *texts):
    for text in texts:
        with checkpoints.saving() as file:
            write(file, text)


def resumed(checkpoints):
    file = checkpoints.latest()
    return file and zipfile.Path(file, "state").read_text()[0]


def copied(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if "-ignore" not in file.name}


@pytest.fixture
def checkpoints(tmp_path):
    return Checkpoints(tmp_path / "state")


def test_s3_never_gets_a_draft_or_a_rewritten_file_and_holds_two(checkpoints, tmp_path):
    save(checkpoints, *"abcdefghij")
    before = copied(tmp_path)
    with checkpoints.saving() as file:
        write(file, "k")
        assert copied(tmp_path) == before

    after = copied(tmp_path)
    assert after.keys() == {"state.save-10", "state.save-11"}
    assert after["state.save-10"] == before["state.save-10"]
    assert resumed(checkpoints) == "k"


def test_a_file_that_is_being_uploaded_stays_and_replaces_no_older_one(checkpoints, tmp_path):
    save(checkpoints, "a", "b")
    (tmp_path / "state.save-2.sagemaker-uploading").touch()
    save(checkpoints, "c")
    assert len(list(tmp_path.glob("state.save-?"))) == 3

    (tmp_path / "state.save-2.sagemaker-uploaded").touch()
    save(checkpoints, "d")
    assert sorted(file.name[-1] for file in tmp_path.glob("state.save-?")) == ["3", "4"]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-30], lambda data: data[:50] + bytes(9) + data[59:]],
    ids=["empty", "cut short", "zeroed"],
)
def test_damage_falls_back_to_the_older_and_then_to_the_start(checkpoints, tmp_path, damage):
    def spoil_the_last():
        last = max(tmp_path.iterdir())
        last.write_bytes(damage(last.read_bytes()))

    save(checkpoints, "a", "b")
    spoil_the_last()
    assert resumed(checkpoints) == "a"
    save(checkpoints, "c")
    spoil_the_last()
    assert resumed(checkpoints) == "a"
    spoil_the_last()
    assert resumed(checkpoints) is None


def test_a_checkpoint_without_a_number_is_resumed_and_then_deleted(checkpoints, tmp_path):
    write(tmp_path / "state", "a")
    assert resumed(checkpoints) == "a"
    checkpoints.adopt(checkpoints.latest())
    assert resumed(checkpoints) == "a"
    checkpoints.delete()
    assert not list(tmp_path.iterdir())


def test_other_files_are_left_alone(checkpoints, tmp_path):
    for name in ("state", "state.1"):
        (tmp_path / name).write_text("mine")
    assert resumed(checkpoints) is None
    save(checkpoints, *"abc")
    checkpoints.delete()
    assert copied(tmp_path) == {"state": b"mine", "state.1": b"mine"}
