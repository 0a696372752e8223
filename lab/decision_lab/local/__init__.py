"""Gets an engine and a model onto this machine, and runs the real runtime with them."""
