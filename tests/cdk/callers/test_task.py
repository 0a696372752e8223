"""The props that DecisionTask refuses, and what its tasks share."""

import json

import pytest
from aws_cdk import aws_stepfunctions as sfn

from decision_cdk import DecisionEndpoint, DecisionTask
from decision_cdk.callers._functions.shared import Variable
from decision_client import YesNo
from tests.cdk.synth import Synthesized, new_stack, refused, text

LATE = {"late": YesNo("Late?")}
JSONATA = {"query_language": sfn.QueryLanguage.JSONATA}
PATH, EXPRESSION = sfn.JsonPath.string_at("$.text"), "{% $states.input.text %}"
NO_PATHS = "holds a JsonPath…write it like '{% $states.input.text %}'"


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"endpoint": "router"}, "endpoint ('router') is not valid"),
        ({"questions": "questions.json"}, "write it like load_questions('questions.json')"),
        ({"questions": YesNo("Late?")}, "questions (YesNo(…is not valid"),
        ({"questions": {"late": "Late?"}}, "questions ({'late': 'Late?'}) is not valid"),
        ({"questions": {}}, "questions ({}) is not valid"),
        ({"questions": {"late": YesNo({"on": {1}})}}, "questions cannot be written as JSON"),
        ({"questions": {"q": YesNo(sfn.JsonPath.string_at("$.q"))}}, "put what varies in state"),
        ({"state": "$.text"}, "wrap it in sfn.JsonPath.string_at"),
        ({"state": {"ticket": ["$.text"]}}, "state ('$.text') is plain text"),
        ({"state": "{% $states.input %}"}, "set query_language=sfn.QueryLanguage.JSONATA"),
        ({"state": "$states.input"} | JSONATA, "write it like '{% $states.input.text %}'"),
        ({"state": PATH} | JSONATA, NO_PATHS),
        ({"state": {"ticket": [f"About: {PATH}"]}} | JSONATA, NO_PATHS),
        ({"state": {"n": sfn.JsonPath.number_at("$.n")}} | JSONATA, NO_PATHS),
        ({"state": {"tags": sfn.JsonPath.list_at("$.tags")}} | JSONATA, NO_PATHS),
        ({"state": sfn.JsonPath.object_at("$.ticket")} | JSONATA, NO_PATHS),
        ({"state": sfn.JsonPath.format("About: {}", PATH)} | JSONATA, NO_PATHS),
        ({"state": sfn.TaskInput.from_json_path_at("$.text")} | JSONATA, NO_PATHS),
        ({"outputs": {"text": PATH}} | JSONATA, f"outputs {NO_PATHS}"),
        ({"outputs": {"team": "$states.result"}} | JSONATA, "outputs ('$states.result') is plain"),
        ({"state": f"About: {EXPRESSION}"} | JSONATA, "must be the whole text"),
        ({"state": f"About: {EXPRESSION}"}, "set query_language"),
        ({"state": {"ticket": (EXPRESSION,)}}, "set query_language"),
        ({"state": sfn.TaskInput.from_object({"text": EXPRESSION})}, "set query_language"),
        ({"state": sfn.TaskInput.from_text("$.text")}, "wrap it in sfn.JsonPath.string_at"),
        ({"state": "States.Format('About: {}', $.text)"}, "wrap it in sfn.JsonPath.string_at"),
        ({"questions": {"q": YesNo(EXPRESSION)}} | JSONATA, "put what varies in state"),
        ({"result_path": "$.decision"} | JSONATA, "result_path is for JSONPath"),
        ({"outputs": "{% $states.result %}"}, "outputs is for JSONata"),
    ],
)
def test_props_that_cannot_work_are_refused_by_name(props, message):
    stack = new_stack()
    router = DecisionEndpoint.from_endpoint_name(stack, "Router", "router")
    with refused(f"Shop/Ask: …{message}"):
        DecisionTask(stack, "Ask", **{"endpoint": router, "questions": LATE} | props)


def test_a_jsonata_state_machine_refuses_a_task_with_paths():
    stack = new_stack()
    router = DecisionEndpoint.from_endpoint_name(stack, "Router", "router")
    ask = DecisionTask(stack, "Ask", endpoint=router, questions=LATE)
    body = sfn.DefinitionBody.from_chainable(ask)
    with pytest.raises(RuntimeError, match="'queryLanguage' can not be 'JSONPath'"):
        sfn.StateMachine(stack, "Machine", definition_body=body, **JSONATA)


def test_tasks_share_one_function_for_each_endpoint_and_one_layer():
    stack = new_stack()
    one, other = (DecisionEndpoint.from_endpoint_name(stack, name, name) for name in "ab")
    first, second, third = (
        DecisionTask(stack, f"Ask{number}", endpoint=endpoint, questions=LATE, state="$5 is owed")
        for number, endpoint in enumerate((one, one, other))
    )
    template = Synthesized(stack)

    assert first.function is second.function is not third.function
    assert len(template.ids("AWS::Lambda::Function")) == 2
    assert len(template.ids("AWS::Lambda::LayerVersion")) == 1


@pytest.mark.parametrize(
    ("props", "sent"),
    [
        ({"state": sfn.TaskInput.from_json_path_at("$.text")}, {"state.$": "$.text"}),
        ({"state": sfn.TaskInput.from_object({"a": PATH})}, {"state": {"a.$": "$.text"}}),
        ({"state": {"a": sfn.TaskInput.from_json_path_at("$.text")}}, {"state": {"a.$": "$.text"}}),
        ({"state": sfn.TaskInput.from_text(EXPRESSION)} | JSONATA, {"state": EXPRESSION}),
        ({"state": (EXPRESSION, "Late.")} | JSONATA, {"state": [EXPRESSION, "Late."]}),
    ],
)
def test_a_task_input_or_a_tuple_is_sent_as_what_it_holds(props, sent):
    stack = new_stack()
    router = DecisionEndpoint.from_endpoint_name(stack, "Router", "router")
    ask = DecisionTask(stack, "Ask", endpoint=router, questions=LATE, **props)
    body = sfn.DefinitionBody.from_chainable(ask)
    sfn.StateMachine(stack, "M", definition_body=body, query_language=props.get("query_language"))

    definition = Synthesized(stack).one("AWS::StepFunctions::StateMachine")["DefinitionString"]
    task = json.loads(text(definition))["States"]["Ask"]
    payload = task.get("Parameters") or task["Arguments"]
    assert payload == sent | {"questions": payload["questions"]}


def test_the_task_outlasts_a_serverless_cold_start():
    """SageMaker may hold the request for 3 minutes, and the container then has one."""
    stack = new_stack()
    router = DecisionEndpoint.from_endpoint_name(stack, "Router", "router")
    DecisionTask(stack, "Ask", endpoint=router, questions=LATE)

    function = Synthesized(stack).one("AWS::Lambda::Function")
    waits = int(function["Environment"]["Variables"][Variable.ANSWER_SECONDS])
    assert 4 * 60 < waits < function["Timeout"]
