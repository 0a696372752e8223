"""Instruct models: from a question to probabilities, evaluating as few tokens as possible."""
