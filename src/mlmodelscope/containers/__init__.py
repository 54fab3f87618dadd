"""Where a predictor runs: local environments and Docker."""
