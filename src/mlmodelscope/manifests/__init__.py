"""Model and framework manifests: reading, checking, and the built-in catalogue."""
