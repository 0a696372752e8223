"""One module for each `decisions` command, with `configure(parser)` and `run(arguments)`."""
