"""An endpoint on this machine: the real runtime behind a stand-in for SageMaker's front door."""
