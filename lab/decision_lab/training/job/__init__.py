"""Runs `decisions train` as a SageMaker training job."""
