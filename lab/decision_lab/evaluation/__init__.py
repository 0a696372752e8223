"""Scores an endpoint on labelled cases. It is the inside of commands, not a public API."""
