"""The compressed files of a release, each named by the hash of its bytes as they are served."""

import zlib
from typing import Annotated

import msgspec

from clfarm.binaries.release.signed import untrusted
from clfarm.hashing import sha256
from clfarm.records import Sha256

_GZIP = 31
_Size = Annotated[int, msgspec.Meta(ge=0, le=2**32)]


class Packed(msgspec.Struct, frozen=True):
    sha256: Sha256
    size: _Size
    unpacked_size: _Size

    @property
    def name(self) -> str:
        # With a `.gz` ending, some servers and proxies would unpack it on the way.
        return f"files/{self.sha256}"

    def unpack(self, data: bytes, where: str) -> bytes:
        if len(data) != self.size:
            side = "longer" if len(data) > self.size else "shorter"
            raise untrusted(f"{where} is {side} than its declared {self.size:,} bytes")
        if sha256(data) != self.sha256:
            raise untrusted(f"{where} does not match its hash")
        stream = zlib.decompressobj(_GZIP)
        try:
            body = stream.decompress(data, self.unpacked_size + 1)
        except zlib.error as error:
            raise untrusted(f"{where} cannot be unpacked: {error}") from error
        if len(body) != self.unpacked_size or not stream.eof:
            side = "past" if len(body) > self.unpacked_size else "short of"
            raise untrusted(f"{where} unpacks {side} its declared {self.unpacked_size:,} bytes")
        return body


def pack(body: bytes) -> tuple[Packed, bytes]:
    data = zlib.compress(body, wbits=_GZIP)
    return Packed(sha256(data), len(data), len(body)), data
