import numpy as np
import pytest

from acu_spark.blocks import MemoryEngine, map_blocks, pairwise_sum


class Cores(MemoryEngine):
    parallelism = 1


@pytest.mark.parametrize("count", [1, 2, 7, 16, 37, 64])
def test_sums_have_the_same_bits_on_any_number_of_cores(count):
    rng = np.random.default_rng(count)
    values = list(rng.standard_normal((count, 200), np.float32))
    expected = pairwise_sum(values)
    np.testing.assert_allclose(expected, np.sum(values, axis=0, dtype=float), atol=1e-4)
    for cores in (1, 2, 3, 5, 16, 100):
        engine = Cores()
        engine.parallelism = cores
        for most in (0, 1, 3, 8, 100):
            runs = engine.distribute(values).for_tasks(most)
            lengths = map_blocks(lambda run: len(list(run)), runs.grouped()).collect()
            assert max(lengths) <= max(most, 1)
            assert len(lengths) >= min(cores, count)
            assert map_blocks(pairwise_sum, runs.grouped()).sum().tobytes() == expected.tobytes()


def test_inputs_that_do_not_match_are_refused():
    engine = MemoryEngine()
    two = engine.distribute([1, 2])
    with pytest.raises(ValueError, match="same number of blocks"):
        map_blocks(max, two.each(), engine.distribute([1]).each())
    with pytest.raises(RuntimeError, match="2 values where one is needed"):
        map_blocks(max, engine.union([two, two]).each(), two.each())
