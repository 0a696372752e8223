"""The request formats: how each is recognized, answered and refused."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from decision_core.classifier import Classifier
from decision_core.questions import unique_names
from decision_runtime.api import chat, openai_decisions, rerank, semif, system_one
from decision_runtime.api.body import Body, Reply
from decision_runtime.api.strict_json import field_name
from decision_runtime.errors import InvalidRequest, RequestError
from decision_runtime.routing import Models
from decision_runtime.settings import ServerSettings
from decision_runtime.usage import Usage


@dataclass(frozen=True)
class Format:
    name: str
    answer: Callable[[Body, Models, ServerSettings, Usage], Awaitable[Reply]]
    describe_error: Callable[[RequestError], tuple[int, Reply]]


async def list_models(
    _body: Body, models: Models, settings: ServerSettings, _usage: Usage
) -> Reply:
    """In OpenAI's shape and in TypeSafe's at once."""
    openai, typesafe, asked = [], [], settings.questions
    for model in models.by_role.values():
        name, created = model.name, model.created
        date = datetime.fromtimestamp(created, UTC).date().isoformat()
        entry = {"id": name, "object": "model", "owned_by": "llamacpp", "created": created}
        if asked and model.knows_every_question:
            entry["questions"], asked = asked, None
        openai.append(entry | _how_to_ask(model.classifier) if model.classifier else entry)
        typesafe.append({"name": name, "description": model.summary, "release_date": date})
    return {"object": "list", "data": openai, "models": typesafe}


def _how_to_ask(classifier: Classifier) -> Reply:
    """The questions that a trained model knows, and the fields that it reads."""
    names = unique_names(each.name for each in classifier.questions)
    questions = dict(zip(names, (each.question for each in classifier.questions), strict=True))
    fields = [{"name": field.name, "kind": field.kind} for field in classifier.fields]
    return {"questions": questions, "fields": fields}


async def _refuse_chat(*_: object) -> Reply:
    raise InvalidRequest("messages cannot be sent as JSON Lines; send questions or a decision")


SEMIF = Format("semif", semif.answer, semif.describe_error)
SYSTEM_ONE = Format("system_one", system_one.answer, system_one.describe_error)
OPENAI = Format("openai_decisions", openai_decisions.answer, openai_decisions.describe_error)
RERANK = Format("rerank", rerank.answer, rerank.describe_error)
# A chat of its own is relayed, since it may be a stream.
CHAT = Format("chat", _refuse_chat, chat.describe_error)
MODELS = Format("models", list_models, system_one.describe_error)
#: At /invocations, the first of these keys that a body holds gives its format.
BY_KEY = {
    "decision": SEMIF,
    "decisions": SEMIF,
    "questions": SYSTEM_ONE,
    "messages": CHAT,
    "documents": RERANK,
    # SageMaker routes no GET, so this is how a deployed endpoint lists its model.
    "list_models": MODELS,
}
BY_PATH = {
    "/invocations": None,
    "/v1/systemone": SYSTEM_ONE,
    "/v1/decisions": OPENAI,
    "/v1/chat/completions": CHAT,
    "/v1/rerank": RERANK,
    "/v2/rerank": RERANK,
}


def format_of(body: Body) -> Format:
    for key, wire in BY_KEY.items():
        if key in body.fields:
            is_openai = wire is SYSTEM_ONE and openai_decisions.recognizes(body.fields)
            return OPENAI if is_openai else wire
    found = ", ".join(field_name([key]) for key in list(body.fields)[:8]) or "nothing"
    raise InvalidRequest(f"the body must hold one of {', '.join(BY_KEY)}; it has {found}")
