"""The order of batches, as docs/batches.md defines it, in plain Python with exact arithmetic."""

import heapq
import math
from fractions import Fraction


def mix(key, number):
    x = (key + (number + 1) * 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def shuffled(place, size, key):
    bits = max(8, (size - 1).bit_length())
    lows, highs = 2 ** (bits // 2), 2 ** (bits - bits // 2)
    while True:
        high, low = divmod(place, lows)
        for turn in range(0, 8, 2):
            high ^= mix(mix(key, turn), low) % highs
            low ^= mix(mix(key, turn + 1), high) % lows
        place = high * lows + low
        if place < size:
            return place


def draw(sample, weights):
    """Which source gives this sample, and how many it gave before."""
    half = Fraction(1, 2)
    whole = [math.floor(Fraction(weight / max(weights)) * 2**44 + half) for weight in weights]
    trees = sorted((weight, at, None) for at, weight in enumerate(whole) if weight)
    for made in range(len(weights), len(weights) + len(trees) - 1):
        first, second = heapq.heappop(trees), heapq.heappop(trees)
        heapq.heappush(trees, (first[0] + second[0], made, (first, second)))
    weight, source, branches = trees[0]
    while branches:
        share = Fraction(branches[0][0], weight)
        before, after = (math.floor(n * share + half) for n in (sample, sample + 1))
        weight, source, branches = branches[0 if after > before else 1]
        sample = before if after > before else sample - before
    return source, sample


def batch(step, sizes, weights, *, batch_size, seed=0, start=None, rank=0, world_size=1):
    """Each sample's source, and its number there."""
    first, found = (step * world_size + rank) * batch_size, []
    for sample in range(first, first + batch_size):
        source, count = draw(sample, weights)
        lap, place = divmod(count + (start[source] if start else 0), sizes[source])
        found.append((source, shuffled(place, sizes[source], mix(mix(seed, source), lap))))
    return found
