"""Remote sources."""
