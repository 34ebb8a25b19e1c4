"""Benchmarks of shardwise beside its peers. Run `python -m bench --help`.

Each imports its peers when it runs, since the GPU kit can count on NumPy alone.
"""
