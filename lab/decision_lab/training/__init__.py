"""Learns a classifier from labelled cases, for `decisions train`. It needs scikit-learn."""
