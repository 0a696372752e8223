"""A page for trying questions in a browser, which `decisions local` and the proxy serve."""
