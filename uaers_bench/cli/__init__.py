"""One file per command: parse, call the workflow, print."""
