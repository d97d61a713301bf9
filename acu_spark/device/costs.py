"""Which work suits a GPU, and how much of it a card holds."""

MOST_TASK_RATINGS = 128_000_000  # in one task, which has them in the host's memory too

# Fitted to the kernels' times on an H100, and to those of the inverted index on one core.
PAIR_SECONDS = 5e-11  # to offer one pair of rows to both lists
ENTRY_SECONDS = 1e-13  # to multiply one entry by one dense row
OVERLAP_SECONDS = 1e-8  # for the index to visit two entries of one column
START_SECONDS = 2.0  # before the index runs at all


def index_is_quicker(pairs: float, row_entries: float, overlaps: float, cores: int = 1) -> bool:
    """Whether the CPU's inverted index should beat a GPU's panels, which score every pair.

    Args:
        pairs: Of rows.
        row_entries: How many entries a row has on average.
        overlaps: The number of pairs of entries that share a column.
        cores: That would share the work of the index.
    """
    index = START_SECONDS + OVERLAP_SECONDS * overlaps / cores
    return index < pairs * (PAIR_SECONDS + ENTRY_SECONDS * row_entries)


def side_ratings(memory: int) -> int:
    """How many ratings one side of a tile may have, if two tasks share a card of so many bytes."""
    return min(memory // 512, MOST_TASK_RATINGS)


def side_keys(memory: int) -> int:
    """And how many keys its lists may have."""
    return min(memory // 256, MOST_TASK_RATINGS)


def fits(memory: int, ratings: int, users: int, items: int) -> bool:
    """Whether half of a card holds a table, its transpose, and the posteriors of both sides."""
    needed = 128 * ratings + 8192 * users + 16384 * items
    return ratings <= MOST_TASK_RATINGS and needed <= memory // 2
