"""Defences, one to a file. Each wraps any model."""
