"""The `decisions` command. Only `decision_cli.scripting` is public."""
