"""Turns the values of tables and data frames into JSON, without importing numpy or pandas."""

import datetime
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any


def python_value(value: Any) -> Any:
    """Replaces the values of numpy and pandas with Python's own. A missing one becomes None."""
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "numpy" and not getattr(value, "ndim", 0):
        # Python has no nanoseconds, and `item` would give their count.
        value = value.astype(str(value.dtype).replace("[ns]", "[us]")).item()
    elif library == "numpy":
        value = list(value)
    elif library == "pandas" and kind in ("NAType", "NaTType"):
        value = None
    elif library == "pandas" and kind in ("Timestamp", "Timedelta"):
        value = value.to_pydatetime(warn=False) if kind == "Timestamp" else value.to_pytimedelta()
    if isinstance(value, Mapping):
        return {key: python_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [python_value(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def json_scalar(value: Any) -> Any:
    """A number or a date as a table's cell is sent. Any other value is returned as it is."""
    if isinstance(value, float | Decimal):
        if not math.isfinite(number := float(value)):
            return None
        return int(number) if number.is_integer() else number
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    return value


def json_state(state: Any) -> Any:
    """Converts what JSON cannot hold as a table's cell would be, and changes nothing else."""
    if type(state).__name__ == "Series" and hasattr(state, "items"):  # a row of pandas
        state = dict(state.items())
    converted = _json_value(python_value(state))
    if not isinstance(state, Mapping):
        return converted
    # A row's empty cells are left out of its state. The caller's own None is sent.
    return {key: item for key, item in converted.items() if item is not None or state[key] is None}


def _json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_json_value(item) for item in value]
    return value if isinstance(value, float) and math.isfinite(value) else json_scalar(value)
