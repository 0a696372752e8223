"""The servers on this machine: the local endpoint, the proxy and their playground."""
