"""Stands in for the `docker` command in a build. It runs no step of the Dockerfile.

`build` needs its base image to be in the emulator's ECR and its COPY sources to be in the context.
`push` stores a manifest that follows from both.
"""

import hashlib
import json
import re
import sys
from pathlib import Path

import boto3

MEDIA_TYPE = "application/vnd.docker.distribution.manifest.v2+json"
LOGINS, MANIFEST = Path("docker-logins"), Path("docker-manifest")


def login(arguments: list[str]) -> None:
    if not sys.stdin.read():
        sys.exit("Error: empty password")
    with LOGINS.open("a") as logins:
        print(arguments[-1], file=logins)


def repository_of(image: str) -> str:
    registry, _, name = image.partition("/")
    if registry not in LOGINS.read_text().split():
        sys.exit(f"ERROR: no basic auth credentials for {registry}")
    return re.split("[:@]", name)[0]


def history_of(dockerfile: str) -> list[dict[str, str]]:
    """The steps as BuildKit records them, at a fixed time so that a build can be repeated."""
    steps = re.findall(r"^(RUN|COPY) (.*)", dockerfile, re.MULTILINE)
    shell = {"RUN": "RUN /bin/sh -c", "COPY": "COPY"}
    return [
        {"created": "2026-12-20T10:00:00.123456789Z", "created_by": f"{shell[k]} {rest} # buildkit"}
        for k, rest in steps
    ]


def build(arguments: list[str]) -> None:
    options = dict(a.removeprefix("--build-arg=").split("=", 1) for a in arguments[:-1])
    context, base = Path(arguments[-1]), options["BASE_IMAGE"]
    found = boto3.client("ecr").batch_get_image(
        repositoryName=repository_of(base), imageIds=[{"imageDigest": base.partition("@")[2]}]
    )
    if not found["images"]:
        sys.exit(f"ERROR: {base}: not found")
    dockerfile = Path(options["--file"]).read_text()
    copied = re.findall(r"^COPY (?:--chmod=\d+ )?(?!--)(\S+)", dockerfile, re.MULTILINE)
    if missing := [source for source in copied if not (context / source).exists()]:
        sys.exit(f"ERROR: not in the context: {missing}")
    files = sorted(path for source in copied for path in (context / source).rglob("*.py"))
    content = hashlib.sha256(base.encode() + b"".join(path.read_bytes() for path in files))
    # Not part of a real manifest: it lets a test see what the image was built from.
    config = {"digest": f"sha256:{content.hexdigest()}", "options": options}
    below = json.loads(found["images"][0]["imageManifest"])["config"].get("history", [])
    config["history"] = below + history_of(dockerfile)
    MANIFEST.write_text(json.dumps({"schemaVersion": 2, "mediaType": MEDIA_TYPE, "config": config}))


def push(arguments: list[str]) -> None:
    boto3.client("ecr").put_image(
        repositoryName=repository_of(arguments[-1]),
        imageTag=arguments[-1].rpartition(":")[2],
        imageManifest=MANIFEST.read_text(),
        imageManifestMediaType=MEDIA_TYPE,
    )


if __name__ == "__main__":
    {"login": login, "build": build, "push": push}[sys.argv[1]](sys.argv[2:])
