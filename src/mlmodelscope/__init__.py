"""From one YAML manifest to a checked prediction, in the right framework version."""
