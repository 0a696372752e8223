"""The server that runs in a decision endpoint's container, in front of `llama-server`."""
