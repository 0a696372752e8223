"""Train a model on a shop's past visits, serve it, and use it to decide who gets a discount.

Run it with `python -m examples.shop_training`. The visits are made up; use your own table instead.
"""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from decision_client import YesNo
from decision_lab import TableOptions, Target, load, train

# Learn the outcome, and not the discount that was given: that would only copy the old policy.
BUYS = YesNo("Will this visit end in a purchase?")
SEARCHES = {
    0.7: ["order {} with next-day delivery", "buy {} now", "{} in stock near me"],
    0.15: ["are {} worth it", "{} reviews and comparisons", "how to repair old {}"],
}
PRODUCTS = ["running shoes", "tents", "espresso machines", "headphones", "rain jackets", "desks"]
VISITS = [
    {"search": "buy tents now", "cart_value": 120, "visitor": "returning"},
    {"search": "are desks worth it", "cart_value": 0, "visitor": "new"},
    {"search": "buy tents now", "cart_value": 95_000, "visitor": "new"},
]


def past_visits() -> Iterator[dict[str, object]]:
    chance = random.Random(1)
    for _ in range(2000):
        keenness = chance.choice(list(SEARCHES))
        cart = chance.choice([0, chance.randint(5, 300)])
        search = chance.choice(SEARCHES[keenness]).format(chance.choice(PRODUCTS))
        visitor = chance.choice(["new", "returning"])
        likelihood = keenness * (1 if cart else 0.3) * (1.3 if visitor == "returning" else 1)
        bought = chance.random() < likelihood
        yield {"search": search, "cart_value": cart, "visitor": visitor, "bought": bought}


def main(folder: Path) -> None:
    training = train(
        past_visits(),  # or a file's path, or a data frame
        BUYS,
        out=folder / "shop.gguf",
        table=TableOptions(other_columns=True, label_column="bought"),
        target=Target(accuracy=0.75),
    )
    print(training)
    if not training.promises_proved:
        raise SystemExit("These visits cannot prove that accuracy.")
    with load(training.model) as client:
        for visit in VISITS:
            answer = client.decide(visit, BUYS)
            # A discount is wasted on someone who would buy anyway.
            offer = "no discount" if answer.top == "yes" else "offer 10% off"
            action = offer if answer.actionable else "a person"
            print(f"{visit}\n  -> {action} (buys: {answer.probability_of_yes:.0%})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
