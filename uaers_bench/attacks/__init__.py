"""One attack loop and the parts that the catalogue combines."""
