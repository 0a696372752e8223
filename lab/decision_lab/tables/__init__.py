"""Reads and writes the tables that users have.

`opening.open_table` gives the rows as they are, `states.StateReader` turns a row into a state,
and `writers` writes a table back with more columns, or a new sheet for people.
"""
