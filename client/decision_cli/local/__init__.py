"""An endpoint on this machine: the real runtime behind a stand-in for SageMaker's front door."""

DEFAULT_MODEL = "smollm2-1.7b"
ACCEPTANCE_VARIABLE = "DECISIONS_ACCEPT_LICENCE"
