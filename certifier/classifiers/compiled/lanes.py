"""A number type for compiled code that holds one float32 for each of several tokens.

Every operation works lane by lane and rounds as IEEE 754 says. So what a token gets cannot depend on
its lane or its neighbours, down to the last bit, which no BLAS promises.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

Lanes = Any
Rows = NDArray[np.float32]  # contiguous, with LANES as its last dimension

# Four rows of sums must fit in the processor's registers.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES  # type: ignore[attr-defined]
LANES = 64 if "+avx512f" in _FEATURES.split(",") else 16

_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic


class _LanesType(types.Type):
    """Numba's name for it."""


_LANES = _LanesType("lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)  # type: ignore[no-untyped-call]


def rows(*shape: int) -> Rows:
    """Zeros, with each row at the start of a cache line."""
    size = LANES * int(np.prod(shape))
    spare = np.zeros(size + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:size].reshape(*shape, LANES)


@_intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of an array."""
    return _LANES(array, types.intp), lambda *call: call[1].load(_address(*call), align=4)


@_intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """Overwrite a row of an array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, _LANES), build


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [values[1]], source_etype=_FLOATS)


def _operation(emit: Callable[..., Any]) -> Any:
    """A function of lanes, in which a plain number stands for that number in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = []
        for value, kind in zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], strict=True):
            if kind != _LANES:
                number = context.cast(builder, value, kind, types.float32)
                first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
                value = builder.shuffle_vector(first, first, _INTEGERS(None))
            operands.append(value)
        return emit(builder, *operands)

    return _intrinsic(lambda _, *operands: (_LANES(types.StarArgTuple.from_types(operands)), build))


def _llvm(name: str) -> Any:
    def emit(builder: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(operands))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
        return builder.call(function, operands)

    return _operation(emit)


def _unless(comparison: str) -> Any:
    """The first operand, unless it compares so with the second. A first one that is NaN stays NaN."""
    return _operation(lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), b, a))


def _emit_power_of_two(builder: Any, whole: Any) -> Any:
    exponent = builder.add(builder.fptosi(whole, _INTEGERS), _INTEGERS([127] * LANES))
    return builder.bitcast(builder.shl(exponent, _INTEGERS([23] * LANES)), _FLOATS)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    apply = _operation(lambda builder, *operands: getattr(builder, instruction)(*operands))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None)


spread = _operation(lambda _, value: value)
power_of_two = _operation(_emit_power_of_two)  # of a whole number from -126 to 127
multiply_add, magnitude, root, nearest = map(_llvm, ("fmuladd", "fabs", "sqrt", "rint"))
larger, smaller = _unless("<"), _unless(">")
_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
