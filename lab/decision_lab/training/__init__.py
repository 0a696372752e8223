"""Trains a classifier, or fine-tunes a language model. `api.train` is the way in."""
