"""Devices, precision, seeds, and exact rewrites that make a frozen network fast."""
