"""Values come back as they were, from bytes and from the rows of a DataFrame."""

from dataclasses import dataclass, fields, is_dataclass

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from acu_spark.algorithms.online.named import KINDS, make_learner
from acu_spark.blocks import codec
from acu_spark.ingest.dataset import UserBlock
from acu_spark.spark import packing
from acu_spark.training.item_blocks import ItemSums
from tests.support import random_matrix

SHAPES = [(), (0,), (5,), (1024,), (3000,), (0, 4), (40, 30)]
DTYPES = ["?", "i1", "i2", "i4", "i8", "u8", "f4", "f8"]
LAST_VALUES = [0, 1, 0.5, 0.25, -1, 255, 256, 2**24 + 1, 2**31 - 1, 2**31, 2**40, np.inf, np.nan]


@st.composite
def arrays(draw):
    """Half stars, which are stored narrow, with a last value that may forbid that."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    values = np.array(rng.integers(0, 11, draw(st.sampled_from(SHAPES))) / 2)
    values.reshape(-1)[-1:] = draw(st.sampled_from(LAST_VALUES))
    with np.errstate(invalid="ignore"):
        array = values.astype(draw(st.sampled_from(DTYPES)))
    return array.T if draw(st.booleans()) else array


def user_block(seed):
    ratings = random_matrix(np.random.default_rng(seed), seed * 20, 60, 0.5)
    return UserBlock.of(pa.array([f"é{at}" for at in range(seed * 20)], pa.string()), ratings)


COLUMNS = st.lists(st.none() | st.text(), max_size=4).map(lambda some: pa.array(some, pa.string()))
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | arrays()
    | COLUMNS
    | COLUMNS.map(lambda column: pa.table({"a": column[1:]}))
    | st.integers(0, 3).map(user_block),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text() | st.integers(), inner, max_size=3)
        | st.builds(ItemSums, arrays(), st.lists(arrays(), max_size=2))
    ),
    max_leaves=5,
)


def exactly(value):
    """A form in which equal values have the same types and the same bits."""
    if isinstance(value, np.ndarray):
        return "array", value.dtype, value.shape, value.tobytes()
    if sp.issparse(value):
        return type(value), value.shape, exactly([value.data, value.indices, value.indptr])
    if isinstance(value, pa.Array | pa.Table):
        return type(value), value.to_pylist()
    if is_dataclass(value):
        return type(value), exactly([getattr(value, field.name) for field in fields(value)])
    if isinstance(value, list | tuple | dict):
        return type(value), list(map(exactly, value.items() if isinstance(value, dict) else value))
    return repr(value)


@settings(max_examples=150)
@given(VALUES)
def test_a_value_comes_back_from_bytes(value):
    assert exactly(codec.decode(codec.to_bytes(value))) == exactly(value)


@pytest.mark.parametrize("dtype", ["i4", "i8", "f4", "f8"])
def test_narrowing_saves_bytes_and_loses_no_bit(dtype):
    stars = (np.arange(4000) % 11 / 2).astype(dtype)
    assert len(codec.to_bytes(stars)) < 4300
    for last in [*LAST_VALUES, -0.0]:
        with np.errstate(invalid="ignore"):
            array = np.append(stars, last).astype(dtype)
        np.testing.assert_array_equal(codec.decode(codec.to_bytes(array)), array, strict=True)


def rows_of(values):
    batches = (one for at, value in enumerate(values) for one in packing.pack(value, at, 7, 0, 0))
    return pa.Table.from_batches(batches).combine_chunks()


@given(st.lists(VALUES, min_size=1, max_size=3), st.integers(1, 5), st.booleans())
def test_values_come_back_from_rows_that_are_cut_anywhere(values, batch_rows, large):
    rows = rows_of(values)
    if large:  # spark.sql.execution.arrow.useLargeVarTypes
        rows = rows.set_column(5, "data", rows["data"].cast(pa.large_binary()))
    found = list(map(tuple, packing.unpack(rows.to_batches(batch_rows))))
    assert exactly(found) == exactly([(at, 7, value) for at, value in enumerate(values)])


def test_a_large_value_takes_several_batches_of_small_pieces():
    value = [np.random.default_rng(0).random(size) for size in (1_200_000, 3, 70_000, 70_000)]
    batches = list(packing.pack(value, 0, 0, 0, 0))
    sizes = [[len(piece) for piece in batch["data"].to_pylist()] for batch in batches]
    assert max(map(max, sizes)) == packing.PIECE_BYTES
    assert max(map(sum, sizes)) == packing.BATCH_BYTES
    (found,) = packing.unpack(batches)
    assert exactly(found.value) == exactly(value)


@pytest.mark.parametrize("lost", [0, 1, 2, 3, 5])
def test_a_lost_row_is_noticed(lost):
    rows = rows_of([np.linspace(0, 1, 1200)] * 2)
    assert len(rows) == 6
    with pytest.raises(RuntimeError, match="not whole"):
        list(packing.unpack(rows.filter(np.arange(6) != lost).to_batches(1)))


@pytest.mark.parametrize("length", [0, 10, -1])
def test_bytes_that_are_cut_short_are_refused(length):
    with pytest.raises(ValueError, match=r"not whole|Expecting value"):
        codec.decode(codec.to_bytes(np.arange(9))[:length])


@pytest.mark.parametrize("name", ["bayes", *KINDS])
def test_every_learner_can_be_sent_to_a_task(name):
    learner = make_learner(name, True, {})
    assert codec.decode(codec.to_bytes(learner)) == learner
    assert codec.substitute(learner, bytes, len) == learner


@dataclass
class Foreign:
    number: int


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (__name__, "Foreign"),
        ("acu_spark.blocks.codec", "import_module"),
        ("acu_spark.blocks.memory", "MemoryEngine"),
        ("acu_spark.training.fit", "UserBlock"),
    ],
)
def test_only_the_packages_own_dataclasses_are_read(module, name):
    kind = type(name, (Foreign,), {"__module__": module})
    with pytest.raises(ValueError, match="not one of this package's values"):
        codec.decode(codec.to_bytes(kind(1)))
