"""What changes in each endpoint: its models, instances and settings, and whether a fleet starts."""

from collections.abc import Iterator

from decision_cli.plan.callers import callers
from decision_cli.plan.changes import Changes, Will
from decision_cli.plan.findings import Finding, Topic, in_words, quoted, some
from decision_cli.plan.hosted import ENDPOINT, Hosted, hosted_in
from decision_cli.plan.quality import candidate_quality, quality
from decision_cli.plan.resolving import App
from decision_cli.terminal import short_source

#: The property whose change starts new containers.
_FLEETS = {ENDPOINT: "EndpointConfigName", "AWS::SageMaker::InferenceComponent": "Specification"}
#: How the variables end that only follow the model, the instance or the endpoint's name.
_DERIVED = ("_PATH", "_SOURCE", "_REVISION", "_SHA256", "_ENDPOINT_NAME")
_UNNAMED_VERSION = "`0.1.0` or earlier"


def endpoints(changes: Changes) -> Iterator[Finding]:
    old, new = hosted_in(changes.before), hosted_in(changes.after)
    for stack in dict.fromkeys(each.stack for each in new.values()):
        first, second = _version(changes.before, old, stack), _version(changes.after, new, stack)
        if first and first != second:
            yield Finding(Topic.DEPLOY, stack, f"the library goes from {first} to {second}")
    said = []
    for key, now in new.items():
        was = old.get(key)
        details = _changed(was, now, changes) if was else [_introduced(now)]
        said += [Finding(Topic.MODELS, now.name, detail) for detail in details]
        if now.endpoint:
            yield from callers(was, now) if was else ()
            yield from quality(was, now)
            yield from candidate_quality(was, now)
    for key, was in old.items():
        if key not in new and "Traffic" in was.facts:
            said.append(Finding(Topic.MODELS, was.name, f"the trial of {_model(was)} ends"))
    fleets = list(_fleets(changes))
    introduced = {now.name for key, now in new.items() if key not in old and now.endpoint}
    yield from said + [each for each in fleets if each.subject not in introduced]
    if said and not fleets:
        yield Finding(Topic.MODELS, "", "No new fleet starts")


def _version(app: App, hosted: dict[str, Hosted], stack: str) -> str | None:
    own = [each for each in hosted.values() if each.stack == stack]
    versions = {each.summary.library_version for each in own if each.summary}
    outputs = app.settings.get((stack, "Outputs"), {})
    versions |= {str(each["Value"]) for name, each in outputs.items() if "LibraryVersion" in name}
    return some(sorted(versions)) if versions else _UNNAMED_VERSION if own else None


def _model(hosted: Hosted, prefix: str = "") -> str:
    if not (source := hosted.facts.get(f"{prefix}Model")):
        return "none"
    version = hosted.weights(prefix)[-1] or "none"
    return quoted(
        source if version == "none" else f"{short_source(source, version)} ({version[:8]})"
    )


def _introduced(now: Hosted) -> str:
    facts = now.facts
    models = [
        f"{_model(now, prefix)} under the licence {quoted(facts[f'{prefix}Licence'])}"
        for prefix in ("", "Fallback")
        if f"{prefix}Model" in facts
    ]
    detail = f"is new, with {', and the fallback '.join(models)}"
    detail += f", on {quoted(facts['Instances'])}" if "Instances" in facts else ""
    return detail + (f". Its traffic is {quoted(facts['Traffic'])}" if "Traffic" in facts else "")


def _changed(was: Hosted, now: Hosted, changes: Changes) -> Iterator[str]:
    for prefix, noun in (("", "model"), ("Fallback", "fallback")):
        if (old := _model(was, prefix)) != (new := _model(now, prefix)):
            yield f"the {noun} changes from {old} to {new}"
    nouns = {"Licence": "licence changes", "FallbackLicence": "fallback's licence changes"}
    for key, words in (nouns | {"Instances": "instances go", "Traffic": "traffic goes"}).items():
        if key in now.facts and (old := was.facts.get(key, "none")) != now.facts[key]:
            yield f"the {words} from {quoted(old)} to {quoted(now.facts[key])}"
    parts = []
    if changes.will_change(was.container.get("Image"), now.container.get("Image")):
        parts.append("a new image")
    first, second = was.environment, now.environment
    names = [name for name in first | second if first.get(name) != second.get(name)]
    if names := [name for name in names if not name.endswith(_DERIVED)]:
        parts.append(f"other values of {some(names)}")
    if parts:
        yield f"the container gets {in_words(parts)}"


def _fleets(changes: Changes) -> Iterator[Finding]:
    """From the resources themselves, so it holds for any endpoint, however it was changed."""
    for now in changes.added:
        if now.type == ENDPOINT:
            yield Finding(Topic.MODELS, now.name, "a new endpoint starts")
    for was, now in changes.pairs:
        if now.type not in _FLEETS:
            continue
        will = max(changes.differs(was, now, _FLEETS[now.type]), changes.replaced[now.key])
        if will is Will.SURELY:
            yield Finding(Topic.MODELS, now.name, "a new fleet starts")
        elif will:
            yield Finding(Topic.MODELS, now.name, "a new fleet may start; a change set will tell")
