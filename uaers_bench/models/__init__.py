"""Building, loading and running models."""
