"""Benchmarks of shardwise beside its peers. Run `python -m bench --help`."""
