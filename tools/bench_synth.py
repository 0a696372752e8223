"""Times the synthesis of one endpoint and of ten: `python -m tools.bench_synth`.

Each run is a new process, as under `cdk synth`, with the feature flags of cdk.json.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from decision_cli.offline import offline_environment

ROOT = Path(__file__).parents[1]
COUNTS = (1, 10)
ALLOWED_RATIO = 2


def synthesize(count: int, folder: str) -> None:
    # Imported here, so that the timing process does not start jsii as well.
    from aws_cdk import App, Stack

    from decision_cdk import DecisionEndpoint, Model

    context = json.loads((ROOT / "cdk.json").read_text())["context"]
    app = App(context=context, outdir=folder)
    stack = Stack(app, "Bench")
    for number in range(count):
        # A model each is the costlier case: nothing but the image is shared.
        model = Model.from_hugging_face(
            "acme/model", file="m.gguf", revision="4" * 40, sha256=f"{number:064}"
        )
        DecisionEndpoint(stack, f"Endpoint{number}", model=model)
    app.synth()


def seconds_for(count: int) -> dict[str, float]:
    """Processor time counts Node's too, and moves less than the clock on a busy machine."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tools.bench_synth", "--synthesize", str(count), folder]
        before = os.times()
        subprocess.run(command, cwd=ROOT, env=offline_environment(os.environ), check=True)
        after = os.times()
    used = [each.children_user + each.children_system for each in (before, after)]
    return {"clock": after.elapsed - before.elapsed, "processor": used[1] - used[0]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--synthesize", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.synthesize:
        synthesize(int(arguments.synthesize[0]), arguments.synthesize[1])
        return 0
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    # In turns, so that a change in the machine's load falls on both.
    rounds = [[seconds_for(count) for count in COUNTS] for _ in range(arguments.rounds)]
    ratios = {}
    for kind in ("clock", "processor"):
        one, ten = (statistics.median(r[kind] for r in runs) for runs in zip(*rounds, strict=True))
        ratios[kind] = ten / one
        print(f"{kind}: one endpoint {one:.1f} s, ten {ten:.1f} s, ratio {ratios[kind]:.2f}")
    print(f"The target is a ratio of {ALLOWED_RATIO} at most, by the clock.")
    return int(ratios["clock"] > ALLOWED_RATIO)


if __name__ == "__main__":
    sys.exit(main())
