"""What the reader of a diff or a change set is told about a model and its fleet."""
