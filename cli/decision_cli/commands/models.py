"""List the models that are known by name."""

import argparse
import json
from dataclasses import asdict

from decision_core.provisioning.bases import SMOLLM2
from decision_core.provisioning.catalogue import CATALOGUE
from decision_lab.text import aligned

_HEADINGS = "NAME KIND SIZE LICENCE LANGUAGES CONTEXT OPTIONS IMAGES INSTANCE"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="with revisions, files and checksums")


def run(arguments: argparse.Namespace) -> int:
    if arguments.json:
        print(json.dumps([asdict(entry) for entry in CATALOGUE.values()], indent=2))
        return 0
    rows = [_HEADINGS.split()] + [
        [
            entry.name,
            "decision" if entry.decision_type else entry.kind,
            f"{entry.size_bytes / 1e9:.1f} GB",
            entry.licence,
            entry.languages,
            f"{entry.context_tokens:,}" if entry.context_tokens else "unknown",
            str(entry.max_options),
            "yes" if entry.takes_images else "no",
            entry.default_instance_type,
        ]
        for entry in CATALOGUE.values()
    ]
    print(aligned(rows))
    print("\nDeploy one as Model.NAME, or run it here with `decisions local --model NAME`.")
    print(f"Small models for this machine only: {', '.join(SMOLLM2)}.")
    for entry in CATALOGUE.values():
        if not entry.commercial:
            print(f"{entry.name} may not be used commercially.")
    return 0
