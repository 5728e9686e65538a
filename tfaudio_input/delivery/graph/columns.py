"""Packs what the index says of a shard's records into one short string, and unpacks it in the graph."""

import zlib
from collections.abc import Iterable

import numpy as np
import tensorflow as tf
import xxhash

from tfaudio_input.delivery.graph.nodes import Column

_BUCKET_BYTES = 2


class PackedColumns:
    """Each column is cut into the bytes that its range needs. Bytes that are equal in every row are kept once.

    Args:
        rows: The records whose values count.

    Attributes:
        places: Each column's position in what `unpack` gives.
    """

    def __init__(self, columns: Iterable[Column], rows: np.ndarray) -> None:
        self.places = {column: place for place, column in enumerate(dict.fromkeys(columns))}
        self._lowest = np.zeros(len(self.places), np.int32)
        self._planes: list[np.ndarray] = []  # Each holds one byte per record.
        numbers: dict[int, int] = {}
        terms = []
        for column, place in self.places.items():
            values = column.values[rows].astype(np.int32)
            self._lowest[place] = lowest = values.min()
            above = column.values.astype(np.int32) - lowest
            for shift in range(0, int(values.max() - lowest).bit_length(), 8):
                plane = (above >> shift).astype(np.uint8)
                number = numbers.setdefault(xxhash.xxh3_128_intdigest(plane[rows].data), len(self._planes))
                if number == len(self._planes):
                    self._planes.append(plane)
                terms.append((number, place, 1 << shift))
        self._factors = np.zeros((len(self._planes), len(self.places)), np.int32)
        for number, place, factor in terms:
            self._factors[number, place] += factor

    def pack(self, first_row: int, rows: np.ndarray, buckets: np.ndarray) -> bytes:
        """For a shard's records up to the last of the rising `rows`. Those between get the bucket -1."""
        places = rows - first_row
        table = np.zeros((_BUCKET_BYTES + len(self._planes), places[-1] + 1), np.uint8)
        table[:_BUCKET_BYTES, places] = np.divmod(buckets + 1, 256)
        for line, plane in zip(table[_BUCKET_BYTES:], self._planes, strict=True):
            line[places] = plane[rows]
        return zlib.compress(table.data, 1)

    def unpack(self, packed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The int64 [records] buckets, and the int32 [records, columns] values."""
        table = tf.io.decode_raw(tf.io.decode_compressed(packed, "ZLIB"), tf.uint8)
        table = tf.cast(tf.reshape(table, [_BUCKET_BYTES + len(self._planes), -1]), tf.int32)
        buckets = table[0] * 256 + table[1] - 1
        values = tf.matmul(table[_BUCKET_BYTES:], self._factors, transpose_a=True) + self._lowest
        return tf.cast(buckets, tf.int64), values
