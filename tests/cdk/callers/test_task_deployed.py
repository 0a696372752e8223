"""State machines on the emulator, with the task's real function and retry rules."""

import json

import pytest
from aws_cdk import aws_stepfunctions as sfn

from decision_cdk import DecisionEndpoint, DecisionTask
from decision_client import Choice, DecisionClient, Score, YesNo
from tests.client.scripted import BUSY, NOT_FOUND, aws_error, model_error, reply
from tests.client.stand_ins.idle_endpoint import NO_CAPACITY
from tests.support.servers import eventually, words

TICKET = "My parcel is late."
QUESTIONS = {
    # Not in alphabetical order, and with wording that Step Functions could take for its own.
    "team": Choice("$.which team?", {"shipping": "{% parcels %}", "pay.$": "États.Format('{}')"}),
    "urgency": Score("How urgent?", ["low", "high"]),
    "angry": YesNo("Angry?"),
}


def define(stack):
    router = DecisionEndpoint.from_endpoint_name(stack, "Router", "router")
    ask = DecisionTask(
        stack,
        "Ask",
        endpoint=router,
        questions=QUESTIONS,
        state=sfn.JsonPath.string_at("$.text"),
        result_path="$.decision",
    )
    ask.add_catch(sfn.Succeed(stack, "TooLong"), errors=["InputTooLongError"], result_path="$.why")
    route = sfn.Choice(stack, "Route")
    unsure = sfn.Condition.boolean_equals("$.decision.team.actionable", False)
    person = sfn.Result.from_string("a person")
    route.when(unsure, sfn.Pass(stack, "Review", result=person, result_path="$.queue"))
    for team in QUESTIONS["team"].options:
        chosen = sfn.Pass(stack, team, result=sfn.Result.from_string(team), result_path="$.queue")
        route.when(sfn.Condition.string_equals("$.decision.team.choice", team), chosen)
    sfn.StateMachine(
        stack, "Paths", definition_body=sfn.DefinitionBody.from_chainable(ask.next(route))
    )

    jsonata = {"query_language": sfn.QueryLanguage.JSONATA}
    whole = DecisionTask(
        stack,
        "Whole",
        endpoint=router,
        questions=QUESTIONS,
        outputs={"team": "{% $states.result.team.choice %}"},
        **jsonata,
    )
    body = sfn.DefinitionBody.from_chainable(whole)
    sfn.StateMachine(stack, "Jsonata", definition_body=body, **jsonata)


@pytest.fixture(scope="module")
def run(account):
    names, states = account.deploy("Machines", define), account.client("stepfunctions")

    def run(text=TICKET, machine="Paths"):
        started = states.start_execution(
            stateMachineArn=names[machine], input=json.dumps({"text": text})
        )

        def ended():
            found = states.describe_execution(executionArn=started["executionArn"])
            return found["status"] != "RUNNING" and found

        found = eventually(ended)
        return json.loads(found["output"]) if found["status"] == "SUCCEEDED" else found["error"]

    return run


def test_a_choice_state_follows_the_answer_that_the_client_gets(run, sagemaker, runtime_url):
    with DecisionClient(url=runtime_url) as client:
        expected = client.ask(TICKET, QUESTIONS)

    output = run()

    assert (output["text"], output["queue"]) == (TICKET, "a person")
    shared = {"top", "top_probability", "probabilities", "confidence"}
    shared |= {"calibrated", "needs_review", "actionable", "promises", "answered_by"}
    for name, own in {"team": "choice", "urgency": "score", "angry": "probability_of_yes"}.items():
        wanted = {field: getattr(expected[name], field) for field in (*shared, own)}
        wanted["promises"] = list(wanted["promises"])
        exact = {
            "model": expected.model,
            "scoring": expected[name].scoring,
            "unfamiliar_fields": {},
        }
        assert output["decision"][name] == exact | {
            field: pytest.approx(value, abs=1e-3) for field, value in wanted.items()
        }
    [sent] = map(json.loads, sagemaker.bodies)
    assert json.dumps(sent["questions"]["team"]) == json.dumps(QUESTIONS["team"].to_json())


@pytest.mark.parametrize(("flags", "acts"), [({"actionable": True}, True), ({}, False)])
def test_only_an_actionable_answer_reaches_a_team(run, sagemaker, flags, acts):
    team = next(iter(QUESTIONS["team"].options))
    answer = {"type": "choice", "choice": team, "probabilities": {team: 1}, "confidence": 1}
    sagemaker.play(reply({"answers": {"team": answer | {"calibrated": True} | flags}}))

    assert run()["queue"] == (team if acts else "a person")


def test_jsonata_works_and_the_state_is_by_default_the_whole_input(run, sagemaker):
    assert run(machine="Jsonata")["team"] in QUESTIONS["team"].options
    assert json.loads(sagemaker.bodies[0])["state"] == {"text": TICKET}


@pytest.mark.parametrize(
    ("failure", "error", "attempts"),
    [
        (BUSY, "BusyError", 9),
        (model_error(503, {"code": "unavailable", "retryable": True}), "UnavailableError", 9),
        (aws_error(400, "ThrottlingException", "Rate exceeded"), "BusyError", 9),
        (aws_error(429, "ModelNotReadyException"), "NoCapacityError", 31),
        (aws_error(500, "InternalFailure"), "UnavailableError", 9),
        (aws_error(400, "ValidationError", NO_CAPACITY), "NoCapacityError", 31),
        (model_error(500, {"error": "it broke", "code": "internal_error"}), "ServerError", 1),
        (model_error(0, "timed out"), "NoAnswerError", 1),
        (NOT_FOUND, "EndpointNotFoundError", 1),
        (aws_error(403, "AccessDeniedException", "not you"), "AccessDeniedError", 1),
    ],
)
def test_only_what_can_succeed_is_retried(run, sagemaker, failure, error, attempts):
    sagemaker.play(failure)
    assert (run(), len(sagemaker.bodies)) == (error, attempts)


def test_it_outlasts_an_endpoint_that_wakes_and_is_then_busy(run, sagemaker):
    at_zero = aws_error(400, "ValidationError", NO_CAPACITY)
    sagemaker.play(*[at_zero] * 12, BUSY, BUSY, sagemaker.real)
    assert run()["decision"]["team"]["choice"] in QUESTIONS["team"].options
    assert len(sagemaker.bodies) == 15


def test_the_runtimes_own_refusals_are_sent_once_and_can_be_caught(run, sagemaker):
    why = run(words(5000, 1))["why"]
    assert why["Error"] == "InputTooLongError"
    assert "shorten the state" in why["Cause"]
    assert run(5) == "InvalidRequestError"
    assert len(sagemaker.bodies) == 2
