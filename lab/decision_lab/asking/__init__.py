"""Asks an endpoint about many states, in a run that can be stopped and resumed."""
