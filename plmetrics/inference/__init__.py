"""Uncertainty: standard errors, intervals and tests for any metric, from its terms."""
