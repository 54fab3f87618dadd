"""Turns inputs into checked results, around workers that run the framework."""
