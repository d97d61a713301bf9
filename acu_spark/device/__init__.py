"""The few primitives that differ between CPU and GPU, and the one place that picks between them."""

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import scipy.sparse as sp

from acu_spark.device import keys
from acu_spark.errors import AcuError

if TYPE_CHECKING:
    from acu_spark.device.panels import Panels
    from acu_spark.device.tile import Side

Array = Any  # a NumPy or a CuPy array


class Device(Protocol):
    """Dense arrays live on the device. Sparse matrices are given as SciPy's, on the host."""

    name: str
    xp: Any  # numpy or cupy
    cells: int  # how many numbers a work array should hold at most

    def put(self, array: np.ndarray) -> Array:
        """Move a host array to the device."""

    def get(self, array: Array) -> np.ndarray:
        """Move a device array to the host."""

    def product(self, sparse: sp.csr_array, dense: Array) -> Array:
        """`sparse @ dense` in float32. Over packed outer products, it is per-row Gram matrices."""

    def cross_operand(self, rows: sp.csr_array) -> Any:
        """Rows in the form that `cross` takes, which is worth keeping for several products."""

    def cross(self, left: Any, right: Any) -> Array:
        """The dense `left @ right.T` in float32, for rows that are a tenth full or more."""

    def sampled(self, sparse: sp.csr_array, left: Array, right: Array) -> Array:
        """`left @ right.T` at the entries of `sparse` alone, in their order, in float32."""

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
        self, queries: Array, panels: "Panels", excluded: sp.csr_array, k: int
    ) -> np.ndarray:
        """The (queries, k) unordered keys of each one's best products, outside its `excluded` row.

        An empty place has the score -inf.
        """

    def nearest(self, sides: "list[Side]", k: int) -> list[np.ndarray]:
        """For each side, the (rows, k) unordered keys of its nearest rows by cosine.

        One side is searched against itself, and two against each other.
        """


def _count_gpus() -> tuple[int, str]:
    """How many GPUs CuPy can use, and why if there are none."""
    try:
        import cupy
    except ImportError:
        return 0, 'CuPy is not installed (pip install ".[cuda12]" or ".[cuda13]")'
    try:
        return cupy.cuda.runtime.getDeviceCount(), "CuPy finds no GPU"
    except RuntimeError as error:
        return 0, f"CuPy finds no GPU ({error})"


def pick_device(choice: str = "auto", number: int = 0) -> Device:
    """The device for `choice`. `number` spreads tasks over the GPUs that this process can see."""
    count, reason = (0, "") if choice == "cpu" else _count_gpus()
    if count:
        from acu_spark.device.gpu import Gpu

        return Gpu(number % count)
    if choice == "gpu":
        raise AcuError(f"--device gpu needs a GPU on every executor, but {reason}.")
    from acu_spark.device.cpu import Cpu

    return Cpu()
