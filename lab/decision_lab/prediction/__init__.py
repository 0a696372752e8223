"""Asks about each row of a table, and writes the table back with the answers."""
