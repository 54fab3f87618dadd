"""Serves running models over HTTP and gRPC."""
