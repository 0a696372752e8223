"""Runs `train` inside a SageMaker training job."""
