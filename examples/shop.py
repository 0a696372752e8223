"""Decide whether to offer a shopper a discount, and which products to show first."""

from decision_client import DecisionClient, EndpointError, YesNo
from examples.command_line import may_act, run

PRODUCTS = [
    {"name": "espresso machine", "description": "makes coffee at home"},
    {"name": "running shoes", "description": "for road running and marathons"},
    {"name": "sleeping bag", "description": "keeps you warm on a camping trip"},
    {"name": "tent", "description": "a light two-person tent for camping"},
]
PRICE = YesNo(
    "How does the shopper feel about the price?",
    yes="it is too expensive for them",
    no="they are happy to pay it",
)
SHOPPERS = [
    "I need somewhere to sleep on a camping trip, but it is too expensive. I cannot afford it.",
    "I am training for a marathon and want the best. The price is fine, I am happy to pay.",
]


def discount(client: DecisionClient, shopper: str, threshold: float | None) -> str:
    try:
        answer = client.decide(shopper, PRICE, orders=2)
    except EndpointError as error:
        return f"a person (no decision: {error.code})"
    # The model says whether price is the obstacle. The shop sets the amount.
    offer = "offer 10% off" if answer.top == "yes" else "no discount"
    action = offer if may_act(answer, threshold) else "a person"
    return f"{action} (put off by the price: {answer.probability_of_yes:.0%})"


def shelf(client: DecisionClient, shopper: str) -> str:
    """Each product gets its own score, so several can suit one shopper."""
    try:
        best = client.rank(shopper, PRODUCTS, top_n=2, criterion="Would this shopper buy it?")
    except EndpointError as error:
        # A poor order does little harm, so it needs neither a promise nor a person.
        return f"the usual products (no ranking: {error.code})"
    return ", ".join(f"{each.candidate['name']} ({each.score:.2f})" for each in best)


def main(client: DecisionClient, threshold: float | None) -> None:
    for shopper in SHOPPERS:
        print(shopper)
        print("  ->", discount(client, shopper, threshold))
        print("  show", shelf(client, shopper))


if __name__ == "__main__":
    run(main, __doc__, threshold=0.6)
