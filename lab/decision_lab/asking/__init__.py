"""Asks an endpoint about many states, and reads its replies."""
