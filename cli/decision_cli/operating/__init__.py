"""Reads what is running in an account, for `status` and `logs`. It changes nothing."""
