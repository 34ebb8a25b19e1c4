"""Loading and generating on devices."""
