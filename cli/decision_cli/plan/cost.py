"""What the endpoints' instances cost in a month, before and after."""

import re
from collections.abc import Iterator, Sequence

from decision_cli.plan.changes import Changes
from decision_cli.plan.findings import Finding, Topic, some
from decision_cli.plan.hosted import ENDPOINT, Hosted, hosted_in
from decision_core.provisioning.prices import HOURS_A_MONTH


def cost(changes: Changes) -> Iterator[Finding]:
    apps = (changes.before, changes.after)
    sides = [{key: it for key, it in hosted_in(app).items() if it.endpoint} for app in apps]
    # Older templates have only the words, in whole cents, and rounding should not show as a change.
    exact = {
        it.facts["HourlyCost"]: it.summary.hourly_usd for it in sides[1].values() if it.summary
    }

    def hourly(hosted: Hosted) -> Sequence[float] | None:
        words = hosted.facts["HourlyCost"]
        amounts = exact.get(words) or list(map(float, re.findall(r"\b\d+\.\d\d\b", words)))
        return hosted.summary.hourly_usd if hosted.summary else amounts

    priced = [{key: usd for key, it in side.items() if (usd := hourly(it))} for side in sides]
    old, new = (_span(list(side.values())) for side in priced)
    if any(priced):
        amount = f"{new}, as before" if old == new else f"{old} before, and {new} after"
        yield Finding(Topic.COST, "", f"{amount}, for the endpoints alone at us-east-1 list prices")
    if unpriced := [
        each.name
        for app, known in zip(apps, priced, strict=True)
        for key, each in app.resources.items()
        if each.type == ENDPOINT and key not in known
    ]:
        yield Finding(
            Topic.COST, "", f"No price is known for {some(unpriced)}, so that is left out"
        )


def _span(prices: Sequence[Sequence[float]]) -> str:
    low, high = (HOURS_A_MONTH * sum(usd[end] for usd in prices) for end in (0, -1))
    return f"{low:,.0f} USD" if low == high else f"{low:,.0f} to {high:,.0f} USD"
