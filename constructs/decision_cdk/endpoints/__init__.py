"""How a workload is hosted on a SageMaker endpoint: its modes, scaling, updates and logs."""
