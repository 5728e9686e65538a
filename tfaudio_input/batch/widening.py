"""Stored 16-bit values to float32 in vector lanes, several times as fast as NumPy's casts."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np

from tfaudio_input.records.schema import PCM_SCALE


def widen(stored: np.ndarray, out: np.ndarray, *, add: bool = False) -> None:
    """Writes float16 values, or int16 samples scaled to ±1, into float32 `out`. It is exact for every value.

    Both arrays are C-contiguous, writable and equally large. With `add`, the values are added to those in `out`.
    """
    if out.nbytes != 2 * stored.nbytes:
        raise ValueError(f"{stored.dtype} {stored.shape} doesn't widen to {out.dtype} {out.shape}.")
    run = _compiled(stored.dtype.kind == "i", add)
    if run is None:
        out[...] = stored.reshape(out.shape) + out if add else stored.reshape(out.shape)
    elif stored.size:
        run(_address(stored), _address(out), stored.size)


def _address(array: np.ndarray) -> int:
    """Several times as fast as `array.ctypes.data`, and it refuses an array that isn't contiguous."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array))


@cache
def _compiled(is_pcm: bool, add: bool) -> Callable[[int, int, int], None] | None:
    """None where the processor can't convert float16. Its instruction keeps subnormals even in TensorFlow's threads."""
    from llvmlite import binding, ir  # Only those who widen wait for LLVM to load.

    from tfaudio_input.features.simd import FLOAT, FLOATS, LANES, Program, Value

    if not (is_pcm or binding.get_host_cpu_features().get("f16c", True)):  # Only x86 lists it, and may lack it.
        return None
    program = Program(num_arguments=3)
    source, target, count = program.arguments
    narrow, builder = ir.IntType(16) if is_pcm else ir.HalfType(), count.builder
    vectors = count // LANES
    # Whole vectors, and then the values that are left.
    for narrow_type, wide_type, first, end in [
        (ir.VectorType(narrow, LANES), FLOATS, 0, vectors),
        (narrow, FLOAT, vectors * LANES, count),
    ]:
        stored, floats = program.array(source, narrow_type), program.array(target, wide_type)
        for number in program.range(first, end):
            if is_pcm:
                values = Value(builder, builder.sitofp(stored[number].code, wide_type)) * (1 / PCM_SCALE)
            else:
                values = Value(builder, builder.fpext(stored[number].code, wide_type))
            floats[number] = floats[number] + values if add else values
    program.compile()
    return program.run
