"""Bulk scoring on SageMaker Batch Transform, for `decisions batch`."""
