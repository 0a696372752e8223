"""What the templates say of each endpoint, candidate, batch model and build of this library."""

import re
from dataclasses import dataclass
from typing import Any

from decision_cli.plan.resolving import App, Resource
from decision_client import ConfigurationError
from decision_core.provisioning.summary import (
    ENDPOINT_KEY,
    SUMMARY_KEY,
    ModelSummary,
    NamedQuestion,
    Summary,
)

ENDPOINT = "AWS::SageMaker::Endpoint"
_FACTS_KEY = "DecisionEndpoints"
_HASH = re.compile("[0-9A-F]{8}$")


@dataclass(frozen=True, kw_only=True)
class Hosted:
    name: str
    stack: str
    facts: dict[str, str]
    """In words, as every release has written them."""
    summary: Summary | None
    """Only an endpoint has one, and none did before version 0.2."""
    endpoint: Resource | None
    container: dict[str, Any]

    @property
    def environment(self) -> dict[str, Any]:
        return dict(self.container.get("Environment", {}))

    def weights(self, prefix: str = "") -> tuple[str | None, ...]:
        """What tells the model, or with `Fallback` the second one, from another."""
        if sha256 := self.facts.get(f"{prefix}Sha256"):
            return (sha256,)
        return self.facts.get(f"{prefix}Model"), self.facts.get(f"{prefix}Revision")

    @property
    def declared(self) -> dict[str, NamedQuestion]:
        """What callers ask, by name. Empty without `questions=`."""
        return {each.name: each for each in (self.summary and self.summary.questions) or ()}

    def has_weights_of(self, other: "Hosted") -> bool:
        return all(self.weights(prefix) == other.weights(prefix) for prefix in ("", "Fallback"))

    def models(self, *, candidate: bool = False) -> list[ModelSummary]:
        """In the order in which they are asked."""
        models = self.summary.models if self.summary else ()
        return [each for each in models if each.role.startswith("candidate") == candidate]


def hosted_in(app: App) -> dict[str, Hosted]:
    """By its endpoint's key, or else by the start that its resources' keys share."""
    by_stem = {_HASH.sub("", key): each for key, each in app.resources.items()}
    found = {}
    for key, review in app.resources.items():
        # Ids keep only ASCII's letters, so two may start alike. A review follows its own resources.
        by_stem[_HASH.sub("", key)] = review
        if _FACTS_KEY not in (metadata := review.attributes["Metadata"]):
            continue
        stem = key.rpartition("Review")[0]
        name = stem if review.name == key else review.name.rpartition("/")[0]
        named = f"{key.rpartition('/')[0]}/{metadata.get(ENDPOINT_KEY)}"
        endpoint = app.resources.get(named) or by_stem.get(stem)
        endpoint = endpoint if endpoint and endpoint.type == ENDPOINT else None
        model = by_stem.get(f"{stem}Model")
        try:
            summary = Summary.parse(metadata[SUMMARY_KEY]) if SUMMARY_KEY in metadata else None
        except ValueError as error:
            raise ConfigurationError(f"{name}: {error}") from error
        found[endpoint.key if endpoint else stem] = Hosted(
            name=endpoint.name if endpoint else name,
            stack=review.stack,
            facts=metadata[_FACTS_KEY],
            summary=summary,
            endpoint=endpoint,
            container=model.properties.get("PrimaryContainer", {}) if model else {},
        )
    return found
