"""Runs in CodeBuild: fetches a model's files, verifies them and puts them in S3.

It is shipped on its own, so it imports only itself, the standard library, boto3 and the core's
converter for BERT.
"""
