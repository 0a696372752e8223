"""The SageMaker jobs behind `decisions batch` and `decisions train --on`."""
