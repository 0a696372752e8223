"""What is chosen or built before a container starts. The image leaves this folder out."""
