"""Fetches and verifies a model's files, into one cache."""
