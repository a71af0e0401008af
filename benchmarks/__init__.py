"""Side-by-side timings. They are not part of the package."""
