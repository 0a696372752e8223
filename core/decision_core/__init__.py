"""What the constructs, the runtime and the clients must agree on. It uses the standard library."""
