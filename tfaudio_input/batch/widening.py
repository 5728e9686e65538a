"""Stored 16-bit values to float32 in vector lanes, several times as fast as NumPy's casts."""

import operator
from collections.abc import Callable, Sequence
from functools import cache, reduce

import numpy as np
from llvmlite import binding, ir

from tfaudio_input.machine_code import FLOAT, FLOATS, LANES, Program, Value, address_of
from tfaudio_input.records.schema import PCM_SCALE


def widen(halves: np.ndarray, out: np.ndarray) -> None:
    """float16 into float32 `out`, exactly. Both are C-contiguous, writable and equally large."""
    if run := _compiled("float16", 1):
        _call(run, [halves], out)
    else:
        out[...] = halves.reshape(out.shape)


def sum_samples(parts: Sequence[np.ndarray], out: np.ndarray) -> None:
    """The sum of int16 samples, scaled to ±1, into float32 `out` in one pass. The arrays are as for `widen`."""
    if run := _compiled("int16", len(parts)):
        _call(run, parts, out)


def _call(run: Callable[..., None], parts: Sequence[np.ndarray], out: np.ndarray) -> None:
    for part in parts:
        if out.nbytes != 2 * part.nbytes:
            raise ValueError(f"{part.dtype} {part.shape} doesn't widen to {out.dtype} {out.shape}.")
    if out.size:
        run(out.size, address_of(out), *map(address_of, parts))


@cache
def _compiled(dtype: str, num_parts: int) -> Callable[..., None] | None:
    """None where the processor can't convert float16. Its instruction keeps subnormals even in TensorFlow's threads."""
    is_pcm = dtype == "int16"
    if not (is_pcm or binding.get_host_cpu_features().get("f16c", True)):  # Only x86 lists it, and may lack it.
        return None
    program = Program(num_arguments=2 + num_parts)
    count, target, *sources = program.arguments
    builder, vectors = count.builder, count // LANES
    narrow, convert = (ir.IntType(16), builder.sitofp) if is_pcm else (ir.HalfType(), builder.fpext)
    whole_vectors = ir.VectorType(narrow, LANES), FLOATS, 0, vectors
    values_left = narrow, FLOAT, vectors * LANES, count
    for narrow_type, wide_type, first, end in (whole_vectors, values_left):
        parts, floats = [program.array(source, narrow_type) for source in sources], program.array(target, wide_type)
        for number in program.range(first, end):
            total = reduce(operator.add, [Value(builder, convert(part[number].code, wide_type)) for part in parts])
            floats[number] = total * (1 / PCM_SCALE) if is_pcm else total
    program.compile()
    return program.run
