"""float16 to float32 in vector lanes, several times as fast as NumPy's cast or a look-up."""

from functools import cache

import numpy as np
from llvmlite import ir

from tfaudio_input.features.simd import INT32S, LANES, Program, Value

_HALVES = ir.VectorType(ir.IntType(16), LANES)
_SIGN, _SMALLEST_NORMAL, _LARGEST_FINITE = 0x8000, 0x0400, 0x7BFF
_EXPONENT_SHIFT = (127 - 15) << 23  # Between the biases of the two types.


def widen(halves: np.ndarray, out: np.ndarray) -> None:
    """Exact for every value. Both arrays are C-contiguous and equally large."""
    source, target = np.frombuffer(halves, np.float16), np.frombuffer(out, np.float32, halves.size)
    vectors = len(source) // LANES
    _program().run(source.ctypes.data, target.ctypes.data, vectors)
    target[vectors * LANES :] = source[vectors * LANES :]


@cache
def _program() -> Program:
    """It moves bits, since TensorFlow's threads flush subnormal numbers to zero in arithmetic."""
    program = Program(num_arguments=3)
    source, target, count = program.arguments
    halves, floats = program.array(source, _HALVES), program.array(target, INT32S)
    for number in program.range(0, count):
        bits = Value(count.builder, count.builder.zext(halves[number].code, INT32S))
        size = bits & (_SIGN - 1)
        normal = size * (1 << 13) + _EXPONENT_SHIFT
        normal = (size > _LARGEST_FINITE).where(normal + _EXPONENT_SHIFT, normal)
        subnormal = (size.to_floats() * 2.0**-24).view(INT32S)
        floats[number] = (size < _SMALLEST_NORMAL).where(subnormal, normal) ^ (bits & _SIGN) * (1 << 16)
    program.compile()
    return program
