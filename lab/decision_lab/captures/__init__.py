"""Reads what SageMaker's data capture kept of an endpoint's traffic."""
