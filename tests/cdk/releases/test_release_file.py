"""A release file is read as people save it, and refused by field if it is not what was written."""

import copy
import json
import re
from pathlib import Path

import pytest

from decision_cdk import InvalidProps, Release
from decision_core.provisioning.release import ReleaseFile
from tests.cdk.synth import refused, synth
from tests.support.releases import EXAMPLE

STORED = json.loads(EXAMPLE.read_text())


def leaves(value, path=()):
    if isinstance(value, dict) or (
        value and isinstance(value, list) and isinstance(value[0], dict)
    ):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def name_of(path):
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)[1:]


def edited(path, value):
    stored = holder = copy.deepcopy(STORED)
    for part in path[:-1]:
        holder = holder[part]
    if value is ...:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return stored


def plausible(value):
    """Another value of the same form."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 1
    if isinstance(value, list):
        return value[1:] if value else [89]
    return "other" if value is None else value[:-1] + ("2" if value[-1] == "1" else "1")


@pytest.fixture
def read(tmp_path):
    def read(content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        (tmp_path / "release.json").write_bytes(content)
        return Release.from_file(tmp_path / "release.json")

    return read


@pytest.mark.parametrize(("path", "value"), [*leaves(STORED)], ids=lambda each: str(each)[:40])
def test_any_field_that_is_edited_removed_or_of_another_kind_is_named(read, path, value):
    others = [..., {"a": 1}] + ([] if path == ("seal",) else [plausible(value)])
    for other in others:
        with pytest.raises(InvalidProps, match=f"release.json.*{re.escape(name_of(path))}"):
            read(edited(path, other))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (STORED | {"release_format": 3, "new": 1}, "has release_format 3…reads up to 2; upgrade"),
        (STORED | {"note": "mine"}, "has the unknown field note"),
        (STORED | {"seal": ""}, "was changed in seal"),
        (STORED | {"places": []}, "too few or too many entries in places"),
        (STORED | {"models": STORED["models"] * 2}, "was changed in models, "),
        (edited(("models", 0, "source"), "{{resolve:ssm:x}}"), "models[0].source…without braces"),
        (edited(("places", 0, "bucket"), "*"), "places[0].bucket, which takes a bucket's name"),
        (EXAMPLE.read_bytes()[:900], "is not JSON (…line "),
        (b"<<<<<<< HEAD\n" + EXAMPLE.read_bytes(), "is not JSON (…line 1"),
        (b'{"seal": "", "seal": ""}', "has the field seal twice"),
        (b"", "is not JSON"),
        (b"[" * 100_000, "is not JSON"),
        (b"\xff" * 9, "is not JSON"),
        (b" " * 2_000_000, "is over 1 MiB"),
        ({"version": 1, "rules": []}, "has no field release_format"),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
def test_a_file_that_is_damaged_or_newer_says_why(read, content, message):
    with refused(message):
        read(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_editor_or_a_formatter_may_save_it_again(read, encoding):
    text = json.dumps(STORED, indent=4, sort_keys=True).replace("\n", "\r\n")
    assert read(text.encode(encoding)) == Release.from_file(EXAMPLE)


def test_a_file_of_format_1_opens_whole_and_is_hosted():
    """Never write this file again: users have committed files like it."""
    path = Path(__file__).with_name("format_1.json")

    assert ReleaseFile.read(path).to_json() == json.loads(path.read_text())
    assert "@sha256:0bf474896363" in synth(release=Release.from_file(path)).container["Image"]


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path, reason in ((tmp_path / "none.json", "No such file"), (tmp_path, "Is a directory")):
        with refused(f"{path}' cannot be read ({reason}"):
            Release.from_file(path)
