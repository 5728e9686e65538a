"""TFRecord framing: a length, its checksum, the payload, its checksum."""

import struct
from collections.abc import Iterator
from typing import IO

from fastcrc.crc32 import iscsi as crc32c

from tfaudio_input.errors import DamagedRecordsError

HEADER_BYTES, FOOTER_BYTES = 12, 4
MAX_RECORD_BYTES = 2**31 - 2**16  # Protocol buffers, and so TensorFlow's parser, stop at 2 GiB.
_COMPRESSED_STARTS = (b"\x1f\x8b\x08", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")

__all__ = ["FOOTER_BYTES", "HEADER_BYTES", "MAX_RECORD_BYTES", "crc32c", "footer", "header", "payloads"]


def header(payload_bytes: int) -> bytes:
    length = struct.pack("<Q", payload_bytes)
    return length + footer(crc32c(length))


def footer(crc: int) -> bytes:
    """A CRC-32C as TFRecords store it: rotated and offset."""
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def payloads(file: IO[bytes], file_bytes: int) -> Iterator[tuple[memoryview, bytes]]:
    """The verified payload and the footer of each record in a file."""
    position = 0
    while position < file_bytes:
        head = file.read(HEADER_BYTES)
        size = int.from_bytes(head[:8], "little")
        if len(head) == HEADER_BYTES and head != header(size):
            if position == 0 and head.startswith(_COMPRESSED_STARTS):
                raise DamagedRecordsError("it is compressed (GZIP or ZLIB). Decompress it to read it in place")
            raise DamagedRecordsError("its length fails the checksum, so the file is damaged or is no TFRecord file")
        position += HEADER_BYTES + size + FOOTER_BYTES
        if position > file_bytes:
            raise DamagedRecordsError("the file is cut short")
        if size > MAX_RECORD_BYTES:
            raise DamagedRecordsError(f"it has {size:,} bytes, and the limit is 2 GiB")
        payload, foot = file.read(size), file.read(FOOTER_BYTES)
        if foot != footer(crc32c(payload)):
            raise DamagedRecordsError("its bytes fail the checksum")
        yield memoryview(payload), foot
