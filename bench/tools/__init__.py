"""The corpus and sweeps."""
