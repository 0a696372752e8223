"""Runs `decisions calibrate` on predictions."""

import json

from decision_cli.main import main
from tests.evaluation.support import saved


def run_calibrate(folder, capsys, predictions, *flags):
    file = folder / "calibration.json"
    status = main(["calibrate", saved(folder, predictions), "--out", str(file), *flags])
    content = json.loads(file.read_text()) if file.exists() else None
    return status, content, "".join(capsys.readouterr())
