from itertools import pairwise

from hypothesis import strategies as st

cuts = st.lists(st.integers(0, 10_000), max_size=12)


def split(data, at):
    """`data` in pieces, cut at the positions in `at`, which wrap around."""
    positions = sorted({0, len(data), *(position % (len(data) + 1) for position in at)})
    return [data[start:end] for start, end in pairwise(positions)]
