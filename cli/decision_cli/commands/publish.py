"""Upload a model under its checksum, and write a small file that deploys it."""

import argparse
import json
from contextlib import suppress
from pathlib import Path

from decision_cli.flags import add_overwrite_flag
from decision_cli.flags.endpoint import add_account
from decision_cli.releasing.publishing import describe_model, upload
from decision_client import ConfigurationError
from decision_client.connections.aws import aws_session, service_client
from decision_client.connections.s3 import S3Path
from decision_core.model_file import model_name
from decision_lab.files.io import write_json
from decision_lab.files.outputs import NOT_OURS, OVERWRITE
from decision_lab.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a GGUF, or its first shard")
    parser.add_argument("place", metavar="S3_FOLDER", help="such as s3://my-bucket/models")
    parser.add_argument(
        "--projector",
        type=Path,
        metavar="FILE",
        help="the mmproj file of a model that reads images",
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="default: NAME.model.json, beside the model"
    )
    add_overwrite_flag(parser)
    add_account(parser)


def run(arguments: argparse.Namespace) -> int:
    model: Path = arguments.model
    out: Path = arguments.out or model.parent / f"{model_name(model)}.model.json"
    if out.suffix.lower() != ".json" or out.is_dir():
        raise ConfigurationError(f"--out ({out}) must be a file that ends in .json")
    # An earlier model's file is replaced, since its weights stay in S3 and git has its text.
    if out.exists() and not (arguments.overwrite or _is_ours(out)):
        raise ConfigurationError(f"{out} {NOT_OURS}; {OVERWRITE}")
    published, files = describe_model(model, arguments.projector, S3Path.parse(arguments.place))
    s3 = service_client(aws_session(arguments.profile), "s3", arguments.region)
    published = upload(published, files, s3)
    write_json(out, published.to_json())
    print(printable(f"Published {published.uri}"))
    print(printable(f"Wrote {out}. Commit it in place of the weights, and name it as the model."))
    print("To see what a deploy would then do: decisions plan")
    return 0


def _is_ours(path: Path) -> bool:
    with suppress(OSError, ValueError, TypeError, RecursionError):
        return not path.stat().st_size or "model_format" in json.loads(path.read_bytes())
    return False
