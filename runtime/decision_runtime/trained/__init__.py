"""A classifier that `decisions train` made. Training reads states with this same code."""
