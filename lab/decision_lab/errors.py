"""The errors that only the command raises."""

from decision_client import DecisionError, InvalidRequestError


class BadInputError(InvalidRequestError):
    """A file cannot be used as it is."""


class BatchError(DecisionError):
    """A batch job ended before it had scored every line."""


class LocalError(DecisionError):
    """The local server, its engine or its model could not be set up."""
