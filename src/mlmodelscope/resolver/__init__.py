"""Chooses a framework version and a container. Does no I/O."""
