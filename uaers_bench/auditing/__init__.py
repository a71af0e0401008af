"""Telling real robustness from hidden gradients."""
