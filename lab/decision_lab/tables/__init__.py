"""Reads the tables that users have, for every command that takes one.

`opening.open_table` gives the rows as they are, `states.StateReader` turns a row into a state,
and `flags` gives every command the same flags for both and for the questions.
"""
