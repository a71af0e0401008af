"""Saved results and the page made from them. Nothing here imports torch."""
