"""SIMD vectors for Numba: eight float32 lanes, one for each bag.

A *wide* vector holds two such sets: two neighbouring rows or bins, or a gradient and its hessian.
Operators mix scalars, vectors and wide vectors by repeating the narrower operand. The IR names no
instruction set; LLVM lowers it to AVX-512, AVX2 or NEON.

Arrays are C-contiguous and indexed in whole vectors: `load_vector(a, i)` reads elements 8i to 8i + 7, and
`load_wide_vector(a, i)` elements 16i to 16i + 15.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8

#: For annotations: a narrow or wide vector of floats or booleans.
type Vector = Any

# Untyped, because callers do not pass the first argument that an intrinsic is defined with.
intrinsic: Any = extending.intrinsic

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127


class _FloatVectorType(types.Type):
    element = _FLOAT

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Floats{width}")


class _MaskType(types.Type):
    element = ir.IntType(1)

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Mask{width}")


@register_model(_FloatVectorType)
@register_model(_MaskType)
class _VectorDataModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: Any) -> None:
        super().__init__(manager, value_type, ir.VectorType(value_type.element, value_type.width))


_NARROW, _WIDE = _FloatVectorType(LANES), _FloatVectorType(2 * LANES)


def _get_max_width(*value_types: Any) -> int:
    """Return the largest vector width among `value_types`; a scalar has width 0."""
    return max(getattr(value_type, "width", 0) for value_type in value_types)


def _emit_shuffle(builder: Any, first: Any, second: Any, lane_indices: Iterable[int]) -> Any:
    lane_indices = list(lane_indices)
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_INT, len(lane_indices)), lane_indices)
    )


def _broadcast_arguments(
    context: Any, builder: Any, signature: Any, arguments: Any, width: int = 0
) -> list[Any]:
    """Broadcast each argument to `width`, by default the width of the result."""
    width = width or signature.return_type.width
    vectors = []
    for value_type, value in zip(signature.args, arguments, strict=True):
        if not _get_max_width(value_type):
            scalar = context.cast(builder, value, value_type, types.float32)
            value = builder.insert_element(ir.VectorType(_FLOAT, 1)(None), scalar, _INT(0))
        count = value.type.count
        vectors.append(_emit_shuffle(builder, value, value, (lane % count for lane in range(width))))
    return vectors


def _register_operator(
    functions: Iterable[Any], operand: type, result: type, emit: Callable[..., Any]
) -> None:
    """Register the typing and lowering of the binary `functions` for vector and scalar operands.

    `operand` and `result` are the Numba type classes of the vector operands and of the result. `emit` generates the
    LLVM instruction from the broadcast operands.
    """

    def infer_result_type(left: Any, right: Any) -> Any:
        is_supported = all(isinstance(value_type, operand | types.Number) for value_type in (left, right))
        return result(_get_max_width(left, right)) if is_supported and _get_max_width(left, right) else None

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *_broadcast_arguments(context, builder, signature, arguments))

    for function in functions:
        type_callable(function)(lambda _context: infer_result_type)
        for value_types in (operand, operand), (operand, types.Number), (types.Number, operand):
            lower_builtin(function, *value_types)(generate_code)


def _build_arithmetic_emitter(instruction: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, instruction)(left, right, flags=["contract"])


def _build_comparison_emitter(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


def _build_select_emitter(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.select(builder.fcmp_ordered(symbol, left, right), left, right)


def select_maximum(left: Vector, right: Vector) -> Vector:
    """Return the lane-wise maximum, like `np.maximum`; `right` where either operand is NaN."""
    raise NotImplementedError("This SIMD operation is available only in Numba-compiled kernels.")


def select_minimum(left: Vector, right: Vector) -> Vector:
    """Return the lane-wise minimum, like `np.minimum`; `right` where either operand is NaN."""
    raise NotImplementedError("This SIMD operation is available only in Numba-compiled kernels.")


_register_operator(
    [operator.add, operator.iadd], _FloatVectorType, _FloatVectorType, _build_arithmetic_emitter("fadd")
)
_register_operator(
    [operator.sub, operator.isub], _FloatVectorType, _FloatVectorType, _build_arithmetic_emitter("fsub")
)
_register_operator(
    [operator.mul, operator.imul], _FloatVectorType, _FloatVectorType, _build_arithmetic_emitter("fmul")
)
_register_operator([operator.truediv], _FloatVectorType, _FloatVectorType, _build_arithmetic_emitter("fdiv"))
_register_operator([operator.lt], _FloatVectorType, _MaskType, _build_comparison_emitter("<"))
_register_operator([operator.gt], _FloatVectorType, _MaskType, _build_comparison_emitter(">"))
_register_operator([operator.ge], _FloatVectorType, _MaskType, _build_comparison_emitter(">="))
_register_operator([operator.eq], _FloatVectorType, _MaskType, _build_comparison_emitter("=="))
_register_operator([operator.and_, operator.iand], _MaskType, _MaskType, ir.IRBuilder.and_)
_register_operator([operator.or_], _MaskType, _MaskType, ir.IRBuilder.or_)
_register_operator([select_maximum], _FloatVectorType, _FloatVectorType, _build_select_emitter(">"))
_register_operator([select_minimum], _FloatVectorType, _FloatVectorType, _build_select_emitter("<"))


def _build_elementwise_intrinsic(signature: Any, emit: Callable[..., Any], width: int = 0) -> Any:
    """Return `signature` and a code generator that calls `emit` on the broadcast arguments."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *_broadcast_arguments(context, builder, signature, arguments, width))

    return signature, generate_code


@intrinsic
def fill_vector(_context: Any, value: Any) -> Any:
    """Broadcast a scalar to a narrow vector."""
    return _build_elementwise_intrinsic(_NARROW(value), lambda _builder, vector: vector)


@intrinsic
def fill_wide_vector(_context: Any, value: Any) -> Any:
    """Broadcast a scalar or a narrow vector to a wide vector."""
    return _build_elementwise_intrinsic(_WIDE(value), lambda _builder, vector: vector)


@intrinsic
def select_lanes(_context: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Select `if_true` in the lanes where `mask` is set and `if_false` elsewhere, like `np.where`."""
    return _build_elementwise_intrinsic(
        _FloatVectorType(_get_max_width(mask, if_true, if_false))(mask, if_true, if_false),
        ir.IRBuilder.select,
    )


@intrinsic
def join_halves(_context: Any, first: Any, second: Any) -> Any:
    """Concatenate two narrow vectors into a wide vector."""
    return _build_elementwise_intrinsic(
        _WIDE(first, second), lambda b, x, y: _emit_shuffle(b, x, y, range(2 * LANES)), LANES
    )


@intrinsic
def get_low_half(_context: Any, wide: Any) -> Any:
    return _build_elementwise_intrinsic(_NARROW(wide), lambda _builder, vector: vector)


@intrinsic
def get_high_half(_context: Any, wide: Any) -> Any:
    return _build_elementwise_intrinsic(
        _NARROW(wide), lambda b, x: _emit_shuffle(b, x, x, range(LANES, 2 * LANES)), 2 * LANES
    )


@intrinsic
def get_lane(_context: Any, vector: Any, lane: Any) -> Any:
    return types.float32(vector, lane), lambda _c, builder, _s, arguments: builder.extract_element(*arguments)


@intrinsic
def replace_lane(_context: Any, vector: Any, lane: Any, value: Any) -> Any:
    """Return a copy of `vector` with `lane` set to `value`."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.insert_element(arguments[0], arguments[2], arguments[1])

    return vector(vector, lane, types.float32), generate_code


@intrinsic
def compute_sqrt(_context: Any, vector: Any) -> Any:
    def emit_instructions(builder: Any, value: Any) -> Any:
        value_type, name = ir.FunctionType(value.type, [value.type]), f"llvm.sqrt.v{vector.width}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, value_type, name), [value])

    return _build_elementwise_intrinsic(vector(vector), emit_instructions)


@intrinsic
def scale_by_power_of_two(_context: Any, vector: Any, power: Any) -> Any:
    """Compute `vector * 2**power`. `power` must be integral, and the result a normal float."""
    integer_type = ir.VectorType(_INT, vector.width)

    def emit_instructions(builder: Any, value: Any, exponent: Any) -> Any:
        shifted = builder.shl(builder.fptosi(exponent, integer_type), integer_type(_MANTISSA_BITS))
        return builder.bitcast(builder.add(builder.bitcast(value, integer_type), shifted), value.type)

    return _build_elementwise_intrinsic(vector(vector, power), emit_instructions)


@intrinsic
def extract_exponent(_context: Any, vector: Any) -> Any:
    """Return floor(log2(`vector`)) for positive normal floats."""
    integer_type = ir.VectorType(_INT, vector.width)

    def emit_instructions(builder: Any, value: Any) -> Any:
        biased = builder.lshr(builder.bitcast(value, integer_type), integer_type(_MANTISSA_BITS))
        return builder.sitofp(builder.sub(biased, integer_type(_EXPONENT_BIAS)), value.type)

    return _build_elementwise_intrinsic(vector(vector), emit_instructions)


def _emit_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> Any:
    """Emit the address of a vector of `width` elements; the first two `arguments` are the array and the index."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    element = context.get_data_type(signature.args[0].dtype)
    start = builder.gep(data, [builder.mul(index, index.type(width))])
    return builder.bitcast(start, ir.VectorType(element, width).as_pointer())


def _build_load_intrinsic(result: _FloatVectorType, count: int, array: Any, index: Any) -> Any:
    """Build an intrinsic that loads `count` float32 or int8 elements, and repeats each to fill `result`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_emit_vector_pointer(context, builder, signature, arguments, count), align=1)
        if array.dtype == types.int8:
            value = builder.sitofp(value, ir.VectorType(_FLOAT, count))
        return _emit_shuffle(
            builder, value, value, (lane * count // result.width for lane in range(result.width))
        )

    return result(array, index), generate_code


@intrinsic
def load_vector(_context: Any, array: Any, index: Any) -> Any:
    return _build_load_intrinsic(_NARROW, LANES, array, index)


@intrinsic
def load_wide_vector(_context: Any, array: Any, index: Any) -> Any:
    return _build_load_intrinsic(_WIDE, 2 * LANES, array, index)


@intrinsic
def load_scalar_pair(_context: Any, array: Any, index: Any) -> Any:
    """Load elements `2 * index` and `2 * index + 1`, each broadcast to one half of a wide vector."""
    return _build_load_intrinsic(_WIDE, 2, array, index)


@intrinsic
def store_vector(_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store a narrow or wide `vector` at `index`, which counts vectors of that width."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(
            arguments[2], _emit_vector_pointer(context, builder, signature, arguments, vector.width), align=1
        )
        return context.get_dummy_value()

    return types.none(array, index, vector), generate_code


@intrinsic
def gather_lanes(_context: Any, array: Any, start: Any, offsets: Any) -> Any:
    """Load a vector whose lanes come from different vectors of `array`.

    Lane `i` of the result is lane `i` of the vector at index `start + offsets[i]`. `offsets` must hold integral
    floats below 2**24.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        base = builder.bitcast(
            _emit_vector_pointer(context, builder, signature, arguments, LANES), _FLOAT.as_pointer()
        )
        indices = builder.fptosi(arguments[2], ir.VectorType(_INT, LANES))
        result = arguments[2]
        for lane in map(_INT, range(LANES)):
            element = builder.add(builder.mul(builder.extract_element(indices, lane), _INT(LANES)), lane)
            result = builder.insert_element(result, builder.load(builder.gep(base, [element])), lane)
        return result

    return _NARROW(array, start, offsets), generate_code
