"""The input and the output of `decisions batch`. The job itself is in `decision_cli.jobs`."""
