"""Seeded predictions with a known truth, and an endpoint whose answers the states dictate."""

import json
import math
import random
from dataclasses import replace

from aiohttp import web

from decision_lab.cases.case import digest
from decision_lab.evaluation.predictions import Prediction, write_predictions

SCORING = {
    "model_sha256": "a" * 64,
    "prompt_version": "state-first-v1",
    "instruction_sha256": "b" * 64,
    "orders": 1,
}


def prediction(probabilities, expected=0, number=0, **fields):
    options = fields.pop("options", None) or "abcdefgh"[: len(probabilities or "ab")]
    defaults = {
        "id": str(number),
        "key": "decision",
        "file": "cases.csv",
        "row": number + 2,
        "group": str(number),
        "state": f"state {number}",
        "state_hash": str(number),
        "request_hash": str(number),
        "question": {"type": "choice", "instructions": "Which?"},
        "question_hash": "0" * 16,
        "scoring": SCORING,
    }
    return Prediction(
        options=list(options),
        expected=options[expected],
        probabilities=probabilities,
        **defaults | fields,
    )


def softmax(logits):
    weights = [math.exp(logit) for logit in logits]
    return [weight / sum(weights) for weight in weights]


def overconfident(count, temperature=2.5, seed=0, options=4, spread=2.5, **fields):
    """Labels are drawn from softmax(z), and the model says softmax(z * temperature)."""
    chance, made = random.Random(seed), []
    for number in range(count):
        logits = [chance.gauss(0, spread) for _ in range(options)]
        [label] = chance.choices(range(options), softmax(logits))
        made.append(prediction(softmax([z * temperature for z in logits]), label, number, **fields))
    return made


def answered(counts, options=None, first_number=0, **fields):
    """`counts` maps (label, answer) to a number of cases. The answer None is a failure."""
    options = options or sorted({name for pair in counts for name in pair if name})
    pairs = [pair for pair, count in counts.items() for _ in range(count)]
    return [
        prediction(
            answer and [0.8 if name == answer else 0.2 / (len(options) - 1) for name in options],
            options.index(label),
            number,
            options=options,
            **fields,
        )
        for number, (label, answer) in enumerate(pairs, first_number)
    ]


def copied(predictions, times, restyle=lambda state, copy: state):
    """As `decisions evaluate` stores repeated rows: each copy has a group of its own."""
    copies = [(p, restyle(p.state, copy)) for copy in range(times) for p in predictions]
    return [
        replace(p, id=str(row), row=row, group=f"row {row}", state=state, state_hash=digest(state))
        for row, (p, state) in enumerate(copies, 2)
    ]


def saved(folder, predictions):
    write_predictions(folder / "predictions.jsonl", predictions)
    return str(folder)


def stored(folder):
    lines = (folder / "predictions.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines], json.loads((folder / "metrics.json").read_text())


def echoing(model="echo", refuse="too long"):
    """Like another vendor's server, with no `scoring`. It gives 0.75 to the state's first word."""

    async def respond(request):
        body = await request.json()
        state = body.get("decision", body)["state"]
        if refuse in state:
            return web.json_response({"error": "no", "code": "max_tokens_exceeded"}, status=400)

        def spread(names):
            return {n: 0.75 if n == state.split()[0] else 0.25 / (len(names) - 1) for n in names}

        if "decision" in body:
            ids = [option["id"] for option in body["decision"]["options"]]
            result = {"option_ids": ids, "probabilities": list(spread(ids).values())}
            return web.json_response({"result": result})
        answers = {
            key: {"probabilities": spread(question["criteria"])}
            for key, question in body["questions"].items()
        }
        return web.json_response({"model": model, "answers": answers})

    return respond
