"""One file per job. Each makes whatever it finds missing."""
