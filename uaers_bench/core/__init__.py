"""Names, schemas, hashes and scores. Nothing here imports torch."""
