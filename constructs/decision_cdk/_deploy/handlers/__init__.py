"""Runs in Lambda: every custom resource of this library.

It is shipped on its own, so it imports only itself, the standard library and boto3.
"""
