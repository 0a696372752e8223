"""What runs in the container, and the hardware, role and network that it runs with."""
