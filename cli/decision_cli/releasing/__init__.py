"""Writing a release file from a deployed stack, and copying what it names."""
