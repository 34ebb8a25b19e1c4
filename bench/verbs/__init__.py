"""Loading, saving and comparing."""
