"""What several commands share: the terminal, files, and questions to ask of AWS."""
