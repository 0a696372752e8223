"""A Step Functions task that asks questions, and retries only what can succeed."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, cast

from aws_cdk import Duration, Stack, Token, Tokenization
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_stepfunctions as sfn
from aws_cdk import aws_stepfunctions_tasks as tasks
from constructs import Construct

from decision_cdk._deploy.sharing import once_per_stack
from decision_cdk._validation import Problems
from decision_cdk.callers.function import check_endpoint, connect, new_function, new_log_group
from decision_cdk.interface.endpoint import Endpoint
from decision_cdk.interface.metrics import EndpointMode

# SageMaker ends a call itself after 60 s in the container, so only a serverless cold start, of up
# to 3 minutes, uses the rest. A queue gets all the time that Lambda allows.
_ANSWER_SECONDS, _QUEUE_SECONDS, _MARGIN_SECONDS = 250, 870, 30
_PATH = re.compile(r"\$\Z|\$\$?\.|\$\[|\$states\.|States\.\w+\(")
_JSONATA = re.compile(r"\{%.*\$states\b.*%\}", re.DOTALL)
_LIKE_JSONATA = "write it like '{% $states.input.text %}'"
_TRANSIENT = [
    "BusyError",
    "UnavailableError",
    "Lambda.AWSLambdaException",
    "Lambda.SdkClientException",
    "Lambda.ServiceException",
    "Lambda.TooManyRequestsException",
]


class Question(Protocol):
    """`Choice`, `Score` or `YesNo` from `decision_client`."""

    def to_json(self) -> dict[str, Any]: ...


class DecisionTask(tasks.LambdaInvoke):
    """Its result holds each answer under its question's name.

    It calls through a function, since SageMaker reports a busy endpoint and a bad request as the
    same error. Failures have the names of `decision_client`'s exceptions.
    """

    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        endpoint: Endpoint,
        questions: Mapping[str, Question],
        state: str | Mapping[str, Any] | Sequence[Any] | sfn.TaskInput | None = None,
        result_path: str | None = None,
        query_language: sfn.QueryLanguage | None = None,
        outputs: Any = None,
    ) -> None:
        """
        :param endpoint: The endpoint that answers, in this account.
        :param questions: By name, as `decision_client.load_questions` returns them.
        :param state: What they are about, such as `sfn.JsonPath.string_at("$.text")`, a JSONata
            expression, or a dict or `sfn.TaskInput` of those. Default: the task's whole input.
        :param result_path: With JSONPath, where the answers go. Default: in place of the input.
        :param query_language: Default: JSONPath.
        :param outputs: With JSONata, the task's output. Default: the answers, `$states.result`.
        """
        is_jsonata = query_language is sfn.QueryLanguage.JSONATA
        problems = Problems()
        check_endpoint(problems, endpoint, scope)
        asked = _as_text(problems, questions)
        if is_jsonata and result_path is not None:
            problems.add("result_path is for JSONPath; with JSONata, use outputs")
        if not is_jsonata and outputs is not None:
            problems.add("outputs is for JSONata; set query_language, or use result_path")
        state, outputs = _plain(state), _plain(outputs)
        _check_expressions(problems, "state", state, is_jsonata)
        if is_jsonata:
            _check_expressions(problems, "outputs", outputs, is_jsonata)
        problems.raise_if_any(f"{scope.node.path}/{construct_id}")

        if state is None:
            state = "{% $states.input %}" if is_jsonata else sfn.JsonPath.entire_payload
        self.function = _shared_function(scope, endpoint)
        """All of a stack's tasks for one endpoint share it."""
        super().__init__(
            scope,
            construct_id,
            lambda_function=self.function,
            payload=sfn.TaskInput.from_object({"state": state, "questions": asked}),
            payload_response_only=True,
            retry_on_service_exceptions=False,
            result_path=result_path,
            # Set explicitly, so that a JSONata state machine refuses the task's paths.
            query_language=query_language or sfn.QueryLanguage.JSON_PATH,
            outputs=outputs,
        )
        self.add_retry(
            errors=_TRANSIENT,
            interval=Duration.seconds(2),
            max_attempts=8,
            max_delay=Duration.seconds(30),
            jitter_strategy=sfn.JitterType.FULL,
        )
        # The refused calls start an instance. This waits as long as the client does.
        self.add_retry(
            errors=["NoCapacityError"],
            interval=Duration.seconds(30),
            max_attempts=30,
            backoff_rate=1,
        )

    @property
    def _task_policies(self) -> list[iam.PolicyStatement]:
        """The CDK's own statement also covers every version, with a wildcard."""
        arn = self.function.function_arn
        return [iam.PolicyStatement(actions=["lambda:InvokeFunction"], resources=[arn])]


def _as_text(problems: Problems, questions: Mapping[str, Question]) -> str:
    """As one string, the options keep their order, and no wording is taken for a path."""
    given = questions if isinstance(questions, Mapping) else {}
    if not given or not all(hasattr(question, "to_json") for question in given.values()):
        problems.add(
            f"questions ({questions!r}) is not valid; with decision_client, write it like "
            "load_questions('questions.json') or {'team': Choice('Which team?', [...])}"
        )
        return ""
    try:
        text = json.dumps({name: each.to_json() for name, each in given.items()}, allow_nan=False)
    except (TypeError, ValueError) as error:
        problems.add(f"questions cannot be written as JSON: {error}")
        return ""
    fix = "plain text, and put what varies in state"
    problems.check_known("questions", text, fix)
    if any(map(_JSONATA.search, _texts_in(json.loads(text)))):
        problems.add(f"questions holds JSONata, which would be asked as it is written; use {fix}")
    return text


def _plain(value: Any) -> Any:
    """A TaskInput would be sent with its wrapper, and jsii takes only lists and dicts."""
    if isinstance(value, sfn.TaskInput):
        return _plain(value.value)
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    return [_plain(part) for part in value] if isinstance(value, list | tuple) else value


def _texts_in(state: object) -> list[str]:
    if isinstance(state, Mapping | list):
        parts = state.values() if isinstance(state, Mapping) else state
        return [text for part in parts for text in _texts_in(part)]
    return [state] if isinstance(state, str) else []


def _check_expressions(problems: Problems, prop: str, value: object, is_jsonata: bool) -> None:
    """The model would otherwise be asked about the expression's own text, and would answer."""
    if is_jsonata and _holds_a_path(value):
        problems.add(f"{prop} holds a JsonPath, which JSONata takes as plain text; {_LIKE_JSONATA}")
    for text in _texts_in(value):
        given, is_whole = f"{prop} ({text!r})", text.startswith("{%") and text.endswith("%}")
        if _PATH.match(text):
            fix = _LIKE_JSONATA if is_jsonata else "wrap it in sfn.JsonPath.string_at"
            problems.add(f"{given} is plain text; {fix}")
        elif not is_jsonata and (text.startswith("{%") or _JSONATA.search(text)):
            problems.add(f"{given} is JSONata; set query_language=sfn.QueryLanguage.JSONATA")
        elif _JSONATA.search(text) and not is_whole:
            problems.add(
                f"{given} is plain text, as an expression must be the whole text; join the parts "
                """inside it, like '{% "About: " & $states.input.text %}'"""
            )


def _holds_a_path(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(map(_holds_a_path, value.values()))
    if isinstance(value, list) and not Token.is_unresolved(value):
        return any(map(_holds_a_path, value))
    # The CDK looks into neither a list nor a longer text without raising an error of its own.
    parts = Tokenization.reverse_string(value).tokens if isinstance(value, str) else [value]
    return any(sfn.FieldUtils.find_referenced_paths({"part": part}) for part in parts)


def _shared_function(scope: Construct, endpoint: Endpoint) -> lambda_.Function:
    def create(stack: Stack, construct_id: str) -> Construct:
        home = Construct(stack, construct_id)
        seconds = _QUEUE_SECONDS if endpoint.mode is EndpointMode.ASYNCHRONOUS else _ANSWER_SECONDS
        function = new_function(
            home,
            "Ask",
            module="task",
            description="Asks a decision endpoint for a state machine",
            seconds=seconds + _MARGIN_SECONDS,
            log_group=new_log_group(home),
        )
        connect(function, endpoint, seconds)
        return home

    home = once_per_stack(scope, f"DecisionTask{endpoint.node.addr[-8:]}", create)
    return cast(lambda_.Function, home.node.find_child("Ask"))
