"""Reads and writes files so that no work is lost."""
