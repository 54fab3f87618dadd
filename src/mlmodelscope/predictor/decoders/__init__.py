"""The way out: from a graph's outputs, or from what a hook returned, to one result for each input."""
