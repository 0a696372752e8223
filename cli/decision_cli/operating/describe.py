"""Endpoints and their health, for a person at a terminal."""

import time
from collections.abc import Mapping, Sequence

from decision_cli.operating.endpoints import Endpoint, RunningModel
from decision_cli.operating.health import Alarm, Traffic
from decision_cli.terminal import short_source
from decision_lab.captures.span import DAY, stamp
from decision_lab.text import aligned, printable

_UNKNOWN = "unknown"
_PRICES = "Costs are estimates for the present size, at us-east-1's prices."
_FIGURES = {
    "requests": ("Requests", "{:,}"),
    "refused": ("Refused (4xx)", "{:,}"),
    "failed": ("Failed", "{:,}"),
    "busy": ("Too busy", "{:,}"),
    "most_in_flight": ("Most in flight", "{:,.0f}"),
    "p95_ms": ("Latency, p95", "{:,.1f} ms"),
    "first_model_p95_ms": ("First model, p95", "{:,.1f} ms"),
    "decisions": ("Decisions", "{:,}"),
    "review_rate": ("Review rate", "{:.1%}"),
    "fallback_rate": ("Fallback's share", "{:.1%}"),
    "engine_restarts": ("Engine restarts", "{:,}"),
}


def describe_all(endpoints: Sequence[tuple[Endpoint, list[Alarm] | None]]) -> str:
    rows = [("ENDPOINT", "STATUS", "MODEL", "LIBRARY", "INSTANCES", "USD A MONTH", "ALARMS")]
    for each, alarms in endpoints:
        first, *others = [
            f"{label}: {_model(model, 8)}" if at else _model(model, 8)
            for at, (label, model) in enumerate(_models(each))
        ] or [_UNKNOWN]
        figures = (_version(each), _instances(each), _cost(each), _alarms(alarms))
        rows.append((each.name, each.status, first, *figures))
        rows += [("", "", other, "", "", "", "") for other in others]
    return f"{aligned(rows)}\n\n{_PRICES} Name an endpoint for its traffic and its alarms."


def describe_one(
    endpoint: Endpoint,
    alarms: list[Alarm] | None,
    traffic: Mapping[str, Mapping[str, Traffic]],
    built: Mapping[str, float | None],
) -> str:
    """`traffic` and `built` are by variant."""
    rows = [
        ("Endpoint", f"{endpoint.name}, {endpoint.mode or 'of unknown mode'}"),
        ("Status", ": ".join(filter(None, (endpoint.status, endpoint.failure)))),
        ("Stack", endpoint.stack or _UNKNOWN),
        ("Library", _version(endpoint)),
        *([("Release", endpoint.release)] if endpoint.release else []),
        *((label.capitalize(), _model(model, 64)) for label, model in _models(endpoint)),
        *((_of(name, built, "Base image"), _age(when)) for name, when in built.items()),
        ("Instances", _instances(endpoint)),
        ("USD a month", _cost(endpoint)),
        ("Alarms", _alarms(alarms)),
    ]
    blocks = [aligned(rows), _traffic(traffic), _alarm_table(alarms or [])]
    firing = (alarm for alarm in alarms or [] if alarm.state == "ALARM")
    blocks += [printable(f"{alarm.name}: {alarm.description}") for alarm in firing]
    return "\n\n".join(filter(None, [*blocks, _PRICES]))


def _models(endpoint: Endpoint) -> list[tuple[str, RunningModel]]:
    return [
        (f"candidate {model.role}" if at else model.role, model)
        for at, variant in enumerate(endpoint.variants)
        for model in variant.models
    ]


def _of(variant: str, variants: Mapping[str, object], title: str) -> str:
    return title if len(variants) == 1 else f"{title} ({variant})"


def _model(model: RunningModel, digits: int) -> str:
    version = model.sha256 or model.revision
    source = short_source(model.source, version) if digits < len(version or "") else model.source
    return f"{source} {version[:digits]}" if version else source


def _version(endpoint: Endpoint) -> str:
    return endpoint.library_version or ("before 0.2.0" if endpoint.stack else _UNKNOWN)


def _age(built: float | None) -> str:
    if built is None:
        return "of unknown age"
    return f"{max(0, time.time() - built) // DAY:.0f} days old, built on {stamp(built)[:10]}"


def _instances(endpoint: Endpoint) -> str:
    if serverless := endpoint.serverless:
        return f"serverless, up to {serverless['max_concurrency']} x {serverless['memory_mib']} MiB"
    if endpoint.instances is None:
        return _UNKNOWN
    return ", ".join(f"{n} {kind}" for kind, n in endpoint.instances.items()) or "none now"


def _cost(endpoint: Endpoint) -> str:
    if endpoint.monthly_usd is None:
        return _UNKNOWN
    return f"{endpoint.monthly_usd:,.0f}{' + requests' if endpoint.serverless else ''}"


def _alarms(alarms: list[Alarm] | None) -> str:
    if not alarms:
        return _UNKNOWN if alarms is None else "none"
    firing = sum(alarm.state == "ALARM" for alarm in alarms)
    text = f"{firing} of {len(alarms)} FIRING" if firing else f"{len(alarms)} quiet"
    return text if any(alarm.notifies for alarm in alarms) else f"{text}, notifying nobody"


def _alarm_table(alarms: Sequence[Alarm]) -> str:
    def action(alarm: Alarm) -> str:
        return "notifies" if alarm.notifies else "rolls back" if alarm.rolls_back else "nothing"

    rows = [(alarm.name, alarm.state, action(alarm)) for alarm in alarms]
    return aligned([("ALARM", "STATE", "ACTION"), *rows]) if rows else ""


def _traffic(traffic: Mapping[str, Mapping[str, Traffic]]) -> str:
    columns = {
        _of(variant, traffic, window.upper()): figures
        for variant, windows in traffic.items()
        for window, figures in windows.items()
    }
    rows = []
    for key, (title, form) in _FIGURES.items():
        values = [getattr(figures, key) for figures in columns.values()]
        if any(value is not None for value in values):
            rows.append((title, *("-" if each is None else form.format(each) for each in values)))
    return aligned([("", *columns), *rows]) if rows else ""
