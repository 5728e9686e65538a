"""Cuts a padded batch into frames with `keras.ops`, so that each row meets its own end."""

import math
from typing import Any

from keras import ops

from tfaudio_input.features.framing import Framing, samples_for
from tfaudio_input.settings import HParams

Tensor = Any  # Of whichever backend Keras runs on.


def frame_counts(hp: HParams, lengths: Tensor) -> Tensor:
    """`features.framing.frame_counts` for int32 tensors, symbolic ones too."""
    counts = ops.maximum(1 + (lengths - _samples_of_first_frame(hp)) // hp.hop_length, 0)
    return ops.where(lengths > 0, counts, 0)


def frame_numbers(hp: HParams, samples: Tensor) -> Tensor:
    """0, 1, 2, ... for the frames of so many samples, and for a spare one, since FFTs refuse an empty input."""
    first = _samples_of_first_frame(hp)
    # Slicing finds their number for sizes that are only known when the graph runs, and never gets below none.
    lengths_that_add_a_frame = ops.arange(samples + 1, dtype="int32")[first :: hp.hop_length]
    numbers = ops.pad((lengths_that_add_a_frame - first) // hp.hop_length + 1, [(1, 0)])
    return numbers[: 2 * samples + 1]  # No samples make no frame, even a centred one.


class Frames:
    """Frames as lists of blocks of samples. Gathering whole blocks costs little more than copying them.

    Each row's blocks are followed by a few more, which hold its own end and what `pad_mode` puts beyond it. Frames take
    those in place of the batch's padding.

    Args:
        signal: [batch, samples], with at least one sample.
        lengths: int32 [batch].
        numbers: int32 [frames], the frames to cut.
        span: `cut` gives at least so many samples from each frame's start on.

    Attributes:
        blocks: [blocks, block size], of all rows.
        index: int32 [batch, frames, blocks per span], into `blocks`.
    """

    def __init__(self, framing: Framing, signal: Tensor, lengths: Tensor, numbers: Tensor, span: int) -> None:
        batch, samples = ops.shape(signal)
        size = math.gcd(framing.length, framing.hop)
        self._in_frame, in_span = framing.length // size, math.ceil(span / size)
        skipped = max(-framing.lead, 0) // size + 1  # Blocks before the first frame, whose lead may be negative.
        lead = framing.lead + skipped * size
        in_tail = self._in_frame + skipped + 2
        in_body = (lead + samples) // size + 1
        lengths = lengths[:, None]
        # A tail begins one whole block before the row's end, so that each sample in use follows its real predecessor.
        tail_start = (lead + lengths) // size - 1

        head = _read(framing, signal, lengths, ops.arange(-lead, 0, dtype="int32"))
        gap = ops.zeros((batch, in_body * size - lead - samples), "float32")
        tail = _read(framing, signal, lengths, tail_start * size - lead + ops.arange(in_tail * size, dtype="int32"))
        self.blocks = ops.reshape(ops.concatenate([head, signal, gap, tail], axis=1), (-1, size))

        firsts = numbers[:, None] * (framing.hop // size) + skipped
        wanted = (firsts + ops.arange(in_span, dtype="int32"))[None]
        into_tail = wanted - tail_start[:, None]
        in_row = ops.where(into_tail > 0, in_body + ops.minimum(into_tail, in_tail - 1), wanted)
        self.index = in_row + (ops.arange(batch, dtype="int32") * (in_body + in_tail))[:, None, None]
        self._shape = (batch, ops.shape(numbers)[0], in_span * size)

    def cut(self, blocks: Tensor) -> Tensor:
        """[batch, frames, span or more] of `self.blocks`, or of values computed from them sample by sample."""
        return ops.reshape(ops.take(blocks, self.index, axis=0), self._shape)

    def means(self) -> Tensor:
        """[batch, frames, 1]."""
        of_blocks = ops.take(ops.mean(self.blocks, axis=1), self.index[:, :, : self._in_frame], axis=0)
        return ops.mean(of_blocks, axis=2, keepdims=True)

    def first_samples(self) -> Tensor:
        """[batch, frames, 1]."""
        return ops.take(self.blocks[:, 0], self.index[:, :, :1], axis=0)


def _read(framing: Framing, signal: Tensor, lengths: Tensor, positions: Tensor) -> Tensor:
    """Each row's samples at `positions`, which may lie any distance beyond its ends."""
    batch, samples = ops.shape(signal)
    repeats_edge = int(framing.pad_mode == "symmetric")
    period = ops.maximum(2 * (lengths - 1 + repeats_edge), 1)
    phase = ops.mod(positions, period)
    mirrored = ops.minimum(phase, period - phase - repeats_edge)
    row_starts = ops.arange(batch, dtype="int32")[:, None] * samples
    values = ops.take(ops.reshape(signal, (-1,)), row_starts + mirrored, axis=0)
    if framing.pad_mode == "constant":
        return ops.where(ops.logical_and(positions >= 0, positions < lengths), values, 0.0)
    return values


def _samples_of_first_frame(hp: HParams) -> int:
    return samples_for(hp, 2) - hp.hop_length
