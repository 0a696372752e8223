"""The error that stops a container from starting."""


class StartupError(Exception):
    """The runtime cannot serve with these settings, this model or this engine."""
