"""Checks an account against a synthesized CDK app, for `decisions doctor`. It changes nothing."""
