"""64 floats, or 128 short integers, as one Numba value that LLVM keeps in vector registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from acu_spark.device.panels import LANES

intrinsic: Any = extending.intrinsic  # Callers leave out the first argument, which is Numba's.

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


class _Shorts(types.Type):
    pass


_shorts = _Shorts("shorts")


@register_model(_Shorts)
class _ShortsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _SHORTS)


def new_panel(rows: int) -> np.ndarray:
    """A flat, zeroed rows x 64 array that starts on a cache line."""
    padded = np.zeros(rows * LANES + 16, np.float32)
    return padded[-padded.ctypes.data % 64 // 4 :][: rows * LANES]


def _address(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), _VECTOR.as_pointer())


@intrinsic
def splat(_typing: Any, value: Any) -> Any:
    """`value` in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float32), emit


@intrinsic
def load(_typing: Any, array: Any, at: Any) -> Any:
    """`array[at : at + 64]` of a flat float32 array."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4)

    return _lanes(array, types.int64), emit


@intrinsic
def store(_typing: Any, array: Any, at: Any, value: Any) -> Any:
    """`array[at : at + 64] = value`."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1]), align=4)

    return types.void(array, types.int64, _lanes), emit


@intrinsic
def multiply_add(_typing: Any, left: Any, right: Any, total: Any) -> Any:
    """`left * right + total`."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        signature = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        name = f"llvm.fmuladd.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)

    return _lanes(_lanes, _lanes, _lanes), emit


@intrinsic
def no_shorts(_typing: Any) -> Any:
    """128 zeros."""
    return _shorts(), lambda *_: _SHORTS(None)


@intrinsic
def add_products(_typing: Any, value: Any, array: Any, at: Any, total: Any) -> Any:
    """`value * array[at : at + 128] + total`, for a flat int8 array."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        bytes_ = ir.VectorType(ir.IntType(8), _SHORTS.count).as_pointer()
        address = builder.bitcast(_address(context, builder, array, args[1], args[2]), bytes_)
        line = builder.sext(builder.load(address, align=1), _SHORTS)
        first = builder.insert_element(_SHORTS(None), args[0], ir.IntType(32)(0))
        places = ir.VectorType(ir.IntType(32), _SHORTS.count)(None)
        return builder.add(builder.mul(builder.shuffle_vector(first, first, places), line), args[3])

    return _shorts(types.int16, array, types.int64, _shorts), emit


@intrinsic
def add_halves(_typing: Any, shorts: Any, low: Any, high: Any) -> Any:
    """`low + shorts[:64]` and `high + shorts[64:]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = []
        for half, total in enumerate(args[1:]):
            places = ir.VectorType(ir.IntType(32), LANES)(
                list(range(half * LANES, (half + 1) * LANES))
            )
            floats = builder.sitofp(builder.shuffle_vector(args[0], args[0], places), _VECTOR)
            sums.append(builder.fadd(total, floats))
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(_lanes, 2)(_shorts, _lanes, _lanes), emit


@intrinsic
def reaching(_typing: Any, left: Any, right: Any, bar: Any) -> Any:
    """A bit for each lane in which `left * right >= bar`."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        reached = builder.fcmp_ordered(">=", builder.fmul(args[0], args[1]), args[2])
        return builder.bitcast(reached, ir.IntType(LANES))

    return types.int64(_lanes, _lanes, _lanes), emit


@intrinsic
def first_lane(_typing: Any, bits: Any) -> Any:
    """The lowest lane among the bits from `reaching`."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@intrinsic
def prefetch(_typing: Any, array: Any, at: Any) -> Any:
    """Start fetching `array[at]` into the cache."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *args), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, types.int64), emit
