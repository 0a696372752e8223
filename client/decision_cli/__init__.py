"""The `decisions` command. Applications import `decision_client`, and nothing from here."""
