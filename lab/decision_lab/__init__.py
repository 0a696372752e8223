"""Typed functions for work on data and models. They log, and print nothing."""
