"""Cohere's rerank format, in both its versions: a score for each of a query's documents."""

import uuid
from collections.abc import Iterable
from itertools import chain
from typing import Annotated, Any

from pydantic import Field

from decision_core.limits import MAX_CANDIDATES
from decision_runtime.api.body import Body, Reply
from decision_runtime.api.validation import Content, Strict, as_warnings, misspellings, validate
from decision_runtime.errors import InvalidRequest, RequestError
from decision_runtime.flags import is_empty
from decision_runtime.job import Ranking, as_prose
from decision_runtime.routing import Models
from decision_runtime.settings import ServerSettings
from decision_runtime.usage import Usage

#: With these Cohere cuts a document short, or returns more than a score.
_IGNORED = {
    "max_tokens_per_doc": "each document is read whole",
    "max_chunks_per_doc": "each document is read whole",
    "relevant_spans": "no spans are returned",
}
_MAX_RANK_FIELDS = 64


class Request(Strict):
    model: str | None = None
    query: Content
    documents: Annotated[list[Content], Field(max_length=MAX_CANDIDATES)]
    top_n: Annotated[int, Field(ge=1)] | None = None
    criterion: Annotated[str, Field(min_length=1)] | None = None
    rank_fields: Annotated[list[str], Field(max_length=_MAX_RANK_FIELDS)] | None = None
    return_documents: bool | None = None


async def answer(body: Body, models: Models, settings: ServerSettings, usage: Usage) -> Reply:
    request = validate(Request, body.fields)
    if is_empty(request.query):
        raise InvalidRequest("query: it must not be empty")
    texts = _texts(request.documents, request.rank_fields)
    role, model, scores = await models.rank(Ranking(request.query, texts, request.criterion), usage)
    results: list[Reply] = [
        # OpenSearch fails on a number of more than 18 characters.
        {"index": at, "relevance_score": float(f"{scores[at]:.9g}")}
        for at in sorted(range(len(scores)), key=lambda at: -scores[at])[: request.top_n]
    ]
    for result in results if request.return_documents else ():
        given = request.documents[at := result["index"]]
        result["document"] = {"text": texts[at]} | (given if isinstance(given, dict) else {})
    warnings = as_warnings(chain(usage.warnings, _ignored(body.fields)))
    return {
        "id": str(uuid.uuid4()),
        "results": results,
        "meta": warnings,
        "model": model.name,
        "scoring": vars(await model.scoring(1)),
        "answered_by": role,
        "usage": {"input_tokens": usage.input_tokens, "evaluated_tokens": usage.evaluated_tokens},
        **warnings,
    }


def describe_error(error: RequestError) -> tuple[int, Reply]:
    return error.status, {"message": str(error)}


def _texts(documents: list[Any], fields: list[str] | None) -> list[str]:
    if not fields:
        return list(map(as_prose, documents))
    objects = [each for each in documents if isinstance(each, dict)]
    # Otherwise a misspelt name would leave a field unread, or nothing to read at all.
    if objects and not any(name in each for each in objects for name in fields):
        raise InvalidRequest("rank_fields: no document has any of these fields")
    return [
        as_prose({name: each[name] for name in fields if name in each})
        if isinstance(each, dict)
        else as_prose(each)
        for each in documents
    ]


def _ignored(fields: dict[str, Any]) -> Iterable[str]:
    yield from (f"{name} is ignored: {why}" for name, why in _IGNORED.items() if fields.get(name))
    yield from misspellings(fields, Request.model_fields)
