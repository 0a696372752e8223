"""Writes AWS's binary event stream, which botocore only reads."""

import struct
import zlib

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_STRING = 7


def payload_part(data: bytes) -> bytes:
    fields = {
        b":message-type": b"event",
        b":event-type": b"PayloadPart",
        b":content-type": b"application/octet-stream",
    }
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", _STRING, len(value)) + value
        for name, value in fields.items()
    )
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    return _with_checksum(_with_checksum(prelude) + headers + data)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
