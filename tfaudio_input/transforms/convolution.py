"""Convolution with a long response, by overlap-save in machine code. It is several times as fast as with SciPy's FFT.

A block of 2N real samples is read as a complex polynomial: the first half is its real parts, and the second half its
imaginary parts. Multiplying two of them modulo z^N - i convolves the blocks, wrapping round only into the part that
overlap-save discards. Since z^2m - c = (z^m - √c)(z^m + √c), a polynomial splits into two remainders half as long.
That is an FFT which never reorders its data. It stops at remainders of one vector, and multiplies those directly.

The moduli form a binary tree. Node 1 has c = i, and the nodes 2j and 2j + 1 have the two square roots of node j's c.
"""

import ctypes
import functools
import math
from typing import NamedTuple

import numpy as np

from tfaudio_input.machine_code import FLOAT, FLOATS, LANES, Array, Program, Value, shifted

MIN_SIZE = 1024
_LEVELS_PER_PASS = 2  # Of the tree. With more, the values no longer fit in registers.
_Complex = tuple[Value, Value]


class Blocks(NamedTuple):
    """`total` blocks of `size` samples, each `step` after the one before."""

    size: int
    step: int
    total: int

    @property
    def lead(self) -> int:
        """The samples that come before the first result."""
        return self.size - self.step

    @property
    def scratch_size(self) -> int:
        return 2 * self.size + self.lead + self.total * self.step


def blocks_for(samples: int, response: int) -> Blocks:
    """The cheapest way to convolve. It depends on the lengths alone, so a row has the same values in any batch."""
    lead = math.ceil(response / LANES) * LANES
    smallest = max(1 << lead.bit_length(), MIN_SIZE)
    small, large = (math.ceil(samples / (size - lead)) for size in (smallest, 2 * smallest))
    # Each block is transformed there and back, and the response once.
    size, total = (smallest, small) if 2 * small + 1 <= 2 * (2 * large + 1) else (2 * smallest, large)
    return Blocks(size, size - lead, total)


def convolve(scratch: np.ndarray, blocks: Blocks) -> None:
    """Convolves within a contiguous float32 array of at least `blocks.scratch_size`.

    It holds the response, padded to `size`; `size` samples to work in; and the signal, after `lead` earlier samples.
    The result replaces the signal, starting where those earlier samples did.
    """
    address = ctypes.addressof(ctypes.c_char.from_buffer(scratch.data))  # `scratch.ctypes` holds the GIL longer.
    _program(blocks.size).run(address, blocks.step, blocks.total)


@functools.cache
def _program(size: int) -> Program:
    program = Program(num_arguments=3)
    address, step, count = program.arguments
    response = program.array(address, FLOAT)
    work, signal = response.starting_at(size), response.starting_at(2 * size)
    tree = _Tree(program, leaves=size // (2 * LANES))
    tree.split(response)
    for first in program.range(0, count):
        block = signal.starting_at(first * step)
        block.copy_floats_to(work, size)
        tree.split(work)
        tree.multiply(work, response)
        tree.join(work)
        valid = work.starting_at(size - step)
        for n in program.range(0, step, LANES):
            block.starting_at(n, FLOATS)[0] = valid.starting_at(n, FLOATS)[0] * (1 / tree.leaves)
    program.compile()
    return program


class _Tree:
    """Records the steps of a product of polynomials with `leaves` complex vectors each."""

    def __init__(self, program: Program, leaves: int) -> None:
        self._program, self.leaves = program, leaves
        depth = leaves.bit_length() - 1
        angles = [np.zeros(1), np.array([np.pi / 2])]  # There is no node 0.
        for _ in range(depth):
            angles.append((angles[-1][:, None] / 2 + [0, np.pi]).ravel())
        self._cosines, self._sines = (
            program.table(function(np.concatenate(angles)).astype(np.float32)) for function in (np.cos, np.sin)
        )
        self._passes = [(top, min(_LEVELS_PER_PASS, depth - top)) for top in range(0, depth, _LEVELS_PER_PASS)]

    def split(self, data: Array) -> None:
        for top, levels in self._passes:
            self._pass(data, top, levels, joins=False)

    def join(self, data: Array) -> None:
        """Undoes `split`, leaving the values `leaves` times as large."""
        for top, levels in reversed(self._passes):
            self._pass(data, top, levels, joins=True)

    def multiply(self, data: Array, other: Array) -> None:
        """Leaf by leaf, modulo z^LANES - c: a coefficient that is shifted out comes back in, times c."""
        for leaf in self._program.range(0, self.leaves):
            values = self._load(data, leaf)
            wrapped = _times(values, self._constant(leaf + self.leaves))
            terms = []
            for lane in range(LANES):
                factor = other[leaf * LANES + lane], other[(leaf + self.leaves) * LANES + lane]
                moved = shifted(wrapped[0], values[0], lane), shifted(wrapped[1], values[1], lane)
                terms.append(_times(moved, factor))
            self._store(data, leaf, functools.reduce(_plus, terms))

    def _pass(self, data: Array, top: int, levels: int, *, joins: bool) -> None:
        """Goes through the data once, for the `levels` levels of the tree from `top` down."""
        nodes, parts = 1 << top, 1 << levels
        part_size = self.leaves // nodes // parts
        for number in self._program.range(0, nodes):
            butterflies = []
            for level in range(levels):
                half = parts >> (level + 1)
                for child in range(1 << level):
                    root = self._constant((number + nodes) * (2 << level) + 2 * child)
                    butterflies += [(low, low + half, root) for low in range(2 * child * half, (2 * child + 1) * half)]
            first = number * (parts * part_size)
            for index in self._program.range(first, first + part_size):
                values = [self._load(data, index + part * part_size) for part in range(parts)]
                for low, high, root in reversed(butterflies) if joins else butterflies:
                    values[low], values[high] = (_joined if joins else _split)(values[low], values[high], root)
                for part, value in enumerate(values):
                    self._store(data, index + part * part_size, value)

    def _constant(self, node: Value) -> _Complex:
        return self._cosines[node], self._sines[node]

    def _load(self, data: Array, index: Value) -> _Complex:
        vectors = data.starting_at(0, FLOATS)
        return vectors[index], vectors[index + self.leaves]

    def _store(self, data: Array, index: Value, value: _Complex) -> None:
        vectors = data.starting_at(0, FLOATS)
        vectors[index], vectors[index + self.leaves] = value


def _split(low: _Complex, high: _Complex, root: _Complex) -> tuple[_Complex, _Complex]:
    turned = _times(high, root)
    return _plus(low, turned), _minus(low, turned)


def _joined(low: _Complex, high: _Complex, root: _Complex) -> tuple[_Complex, _Complex]:
    real, imaginary = _minus(low, high)
    return _plus(low, high), (real * root[0] + imaginary * root[1], imaginary * root[0] - real * root[1])


def _plus(a: _Complex, b: _Complex) -> _Complex:
    return a[0] + b[0], a[1] + b[1]


def _minus(a: _Complex, b: _Complex) -> _Complex:
    return a[0] - b[0], a[1] - b[1]


def _times(a: _Complex, b: _Complex) -> _Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]
