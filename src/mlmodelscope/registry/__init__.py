"""The versioned store of manifests, with its HTTP server and client."""
