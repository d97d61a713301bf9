"""The few primitives that differ between CPU and GPU, and the one place that picks between them."""

from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import scipy.sparse as sp

from acu_spark.device import keys
from acu_spark.errors import AcuError

if TYPE_CHECKING:
    from acu_spark.device.panels import Panels
    from acu_spark.device.tile import Side

Array = Any  # a NumPy or a CuPy array
Matrix = Any  # SciPy's `csr_array`, or a `GpuMatrix`


class Device(Protocol):
    """Dense arrays live on the device. A sparse matrix may be on the host or on the device.

    One that is used more than once should go through `sparse` first, so that it moves only once.
    """

    name: str
    reason: str  # why `pick_device` chose it
    memory: int  # the bytes of a GPU, and 0 for the CPU
    xp: Any  # numpy or cupy
    cells: int  # how many numbers a work array should hold at most

    def put(self, array: Array) -> Array:
        """Move an array to the device, unless it is there."""

    def get(self, array: Array) -> np.ndarray:
        """Move an array to the host, unless it is there."""

    def sparse(self, rows: Matrix) -> Matrix:
        """Move a CSR matrix to the device, unless it is there. `algorithms.sparse` works on it."""

    def dense(self, sparse: Matrix) -> Array:
        """A matrix that has no entry twice, as a row-major float32 array."""

    def release(self) -> None:
        """Hand back the memory that is no longer used, so that other processes can have it."""

    def product(self, sparse: Matrix, dense: Array) -> Array:
        """`sparse @ dense` in float32."""

    def cross_operand(self, rows: sp.csr_array) -> Any:
        """Rows in the form that `cross` takes, which is worth keeping for several products."""

    def cross(self, left: Any, right: Any) -> Array:
        """The dense `left @ right.T` in float32, for rows that are a tenth full or more."""

    def sampled(self, sparse: Matrix, left: Array, right: Array) -> Array:
        """`left @ right.T` at the entries of `sparse` alone, in their order, in float32."""

    def grams(self, sparse: Matrix, factors: np.ndarray) -> Array:
        """For each row, the packed sum of the outer products of its columns' host `factors`."""

    def chosen_products(self, queries: Array, vectors: Array, items: Array) -> Array:
        """The (kinds, users, places) products of (kinds, users, rank) queries with the rows of
        `vectors` that the (users, places) `items` name."""

    def pool(
        self,
        histories: sp.csr_array,
        weights: np.ndarray,
        links: sp.csr_array,
        firsts: np.ndarray,
        closed: np.ndarray,
        given: np.ndarray,
        k: int,
    ) -> tuple[Array, Array, Array]:
        """Sum the links of each history's items, once for each term, and pool the best items.

        Args:
            histories: (users, items + 1).
            weights: (terms, entries) what each entry of the histories counts.
            links: Several (items + 1, items + 1) matrices, one under another.
            firsts: (terms,) the first row of each term's matrix.
            closed: (items + 1,) the items that no term adds, beside those of the history.
            given: (users, places) items that are pooled anyway.
            k: The most items that a term adds. With 0, the pool is `given` as it is.

        Returns:
            The (users, places) pooled items, each once, with the unknown item in empty places;
            their (terms, users, places) sums; and the (terms, users) greatest sums of any items
            outside the histories, or 0.
        """

    def posterior(self, precision: Array, linear: Array) -> tuple[Array, Array]:
        """Each row's Gaussian mean `inv(precision) @ linear`, and its second moment.

        `linear` is (rows, n). `precision` and the moments are packed lower triangles.
        """

    def top_keys(self, scores: Array, k: int) -> Array:
        """The `keys` of each row's `k` best scores and their columns, in any order."""

    def top(self, scores: Array, k: int) -> tuple[Array, Array]:
        """Each row's `k` best scores and their columns, best first, ties to the smaller column."""
        return keys.unpack(self.xp.sort(self.top_keys(scores, k), axis=1)[:, ::-1])

    def top_products(
        self, queries: Array, panels: "Panels", excluded: Matrix, k: int
    ) -> np.ndarray:
        """The (queries, k) unordered keys of each one's best products, outside its `excluded` row.

        An empty place has the score -inf.
        """

    def nearest(self, sides: "list[Side]", k: int) -> list[np.ndarray]:
        """For each side, the (rows, k) unordered keys of its nearest rows by cosine.

        One side is searched against itself, and two against each other.
        """


def count_gpus() -> tuple[int, str]:
    """How many GPUs CuPy can see, and why if there are none."""
    try:
        import cupy
    except ImportError as error:
        if error.name == "cupy":
            return 0, 'CuPy is not installed (pip install ".[cuda12]" or ".[cuda13]")'
        return 0, f"CuPy cannot be imported ({_one_line(error)})"
    try:
        return cupy.cuda.runtime.getDeviceCount(), "CuPy finds no GPU"
    except RuntimeError as error:
        return 0, f"CuPy finds no GPU ({error})"


def _one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


@cache
def gpu_fault(number: int) -> str | None:
    """Why this process cannot compute on a card, or None if each kernel has matched the CPU."""
    from acu_spark.device.gpu import Gpu
    from acu_spark.device.gpu_check import mismatches

    try:
        wrong = mismatches(Gpu(number))
    except Exception as error:  # A missing library or compiler raises errors of many kinds.
        return f"CuPy cannot compute on GPU {number} ({_one_line(error)})"
    return f"GPU {number} gives wrong {' and '.join(wrong)}" if wrong else None


def pick_device(choice: str = "auto", number: int = 0) -> Device:
    """The device for `choice`. `number` spreads tasks over the GPUs that this process can see."""
    count, reason = (0, "the CPU was asked for") if choice == "cpu" else count_gpus()
    if count:
        card = number % count
        fault = gpu_fault(card)
        if not fault:
            from acu_spark.device.gpu import Gpu

            return Gpu(card, "each kernel matched the CPU on a small case")
        reason = fault
    if choice == "gpu":
        raise AcuError(f"--device gpu needs a GPU on every executor, but {reason}.")
    from acu_spark.device.cpu import Cpu

    return Cpu(reason)
