"""Scores a ranking against graded candidates: its stored run, figures, report and comparison."""
