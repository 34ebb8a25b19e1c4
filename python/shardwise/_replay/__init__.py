"""The three runs behind `compare_models`. Only that function imports this, since it needs PyTorch.

The reference runs once in float64, and each module's arguments and outputs are recorded. Then the
port runs, and just before each module's call that module is *replayed*: called once more, on the
recorded arguments, with its state put back afterwards. The run itself only supplies what the
record cannot: the port's own types, caches and ways to write a mask. Last, the reference is
replayed likewise at the port's precision, which shows what rounding alone does.
"""
