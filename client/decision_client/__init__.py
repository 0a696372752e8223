"""A typed client for decision endpoints. Importing it needs boto3 and nothing else."""

from decision_client._version import __version__ as __version__
from decision_client.answers import Answer, Answers, ChoiceAnswer, ScoreAnswer, YesNoAnswer
from decision_client.async_client import AsyncDecisionClient
from decision_client.client import DecisionClient
from decision_client.concurrency import map_in_order
from decision_client.connections import Connection, Reply
from decision_client.errors import (
    AccessDeniedError,
    BusyError,
    ConfigurationError,
    DecisionError,
    EndpointError,
    EndpointNotFoundError,
    EndpointWarning,
    InputTooLongError,
    InvalidRequestError,
    NoAnswerError,
    NoCapacityError,
    ServerError,
    UnavailableError,
)
from decision_client.openai_route import OpenAIRoute
from decision_client.questions import Choice, Question, Score, YesNo
from decision_client.questions.file import load_questions
from decision_client.ranking import Ranked, Ranking
from decision_client.retry import Retry

__all__ = [
    "AccessDeniedError",
    "Answer",
    "Answers",
    "AsyncDecisionClient",
    "BusyError",
    "Choice",
    "ChoiceAnswer",
    "ConfigurationError",
    "Connection",
    "DecisionClient",
    "DecisionError",
    "EndpointError",
    "EndpointNotFoundError",
    "EndpointWarning",
    "InputTooLongError",
    "InvalidRequestError",
    "NoAnswerError",
    "NoCapacityError",
    "OpenAIRoute",
    "Question",
    "Ranked",
    "Ranking",
    "Reply",
    "Retry",
    "Score",
    "ScoreAnswer",
    "ServerError",
    "UnavailableError",
    "YesNo",
    "YesNoAnswer",
    "load_questions",
    "map_in_order",
]
