"""Fits the calibration that `decision_core.calibration` applies. It needs SciPy."""
