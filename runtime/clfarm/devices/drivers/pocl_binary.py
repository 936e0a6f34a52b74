"""PoCL's binary format, as far as is needed to keep PoCL from compiling. Versions 3.1 and 7.1.

A binary is a header, the program's own files, and each kernel with its files. PoCL unpacks the
files into its cache. If it finds `program.bc` there, it compiles that for each new local size;
if not, it runs the kernel's generic version. But it then aborts when it is asked for the program's
binary, so whoever loads such a binary must answer that query itself.
"""

import re
import struct
from collections.abc import Iterable, Iterator

_MAGIC = b"poclbin\0"
# Magic, device, format version and kernel count; then flags and the number of the program's files.
_HEADER = struct.Struct("<8sQII12x")
_HASH_BYTES = 41
# By format version, the bytes between the hash and the program's files.
_GAPS = {9: 0, 11: 8}
_BITCODE, _HIDDEN = b"/program.bc", "/program.no"
MARK_START = _HEADER.size + 3
"""Binaries with other letters here, up to 16, are unpacked into other folders."""


def folder(code: bytes) -> str:
    """Where in its cache PoCL unpacks the binary."""
    return (
        code[_HEADER.size : _HEADER.size + _HASH_BYTES].partition(b"\0")[0].decode(errors="replace")
    )


def versions(code: bytes) -> set[tuple[str, str]]:
    """Each kernel's name with each version of it, such as `4-1-1-goffs0`."""
    found = re.findall(rb"/(\w+)/(\d+-\d+-\d+[\w-]*)/\1\.so", code)
    return {(kernel.decode(), version.decode()) for kernel, version in found}


def without_bitcode(code: bytes, mark: str = "") -> bytes | None:
    if not (patches := bitcode_patches(code)):
        return None
    return patched(code, [*patches, (MARK_START, mark)])


def patched(code: bytes, patches: Iterable[tuple[int, str]]) -> bytes:
    """With each text written at its offset. A binary may be large, so it is copied only once."""
    view, end, parts = memoryview(code), 0, list[bytes | memoryview]()
    for at, text in sorted(patches):
        parts += view[end:at], text.encode()
        end = at + len(text)
    return b"".join((*parts, view[end:]))


def bitcode_patches(code: bytes) -> list[tuple[int, str]] | None:
    """None unless every kernel has a generic version, in a format that is known."""
    try:
        magic, _, version, kernels = _HEADER.unpack_from(code)
        if magic != _MAGIC or version not in _GAPS or not kernels:
            return None
        files, end = _program_files(code, version)
        position = end
        for _ in range(kernels):
            size, _, _, length = struct.unpack_from("<QQII", code, position)
            name = code[position + 24 : position + 24 + length]
            if code.find(_named(b"/%s/0-0-0/%s.so" % (name, name)), position, position + size) < 0:
                return None
            position += size
    except (struct.error, OverflowError):
        return None
    if (at := code.find(_named(_BITCODE), files, end)) < 0:
        return None
    # The hash names the folder in the cache, where another run may have left the bitcode.
    return [(at + len(_named(b"")), _HIDDEN), (_HEADER.size, "z")]


def kernel_count(code: bytes) -> int:
    return int(_HEADER.unpack_from(code)[3])


def kernel_files(code: bytes) -> Iterator[tuple[str, memoryview]]:
    """Each kernel's record ends with its files. Each name and content follows its length."""
    _, _, version, kernels = _HEADER.unpack_from(code)
    _, end = _program_files(code, version)
    for _ in range(kernels):
        size, files_size = struct.unpack_from("<QQ", code, end)
        end += size
        at = end - files_size
        while at < end:
            name, at = _counted(code, at)
            data, at = _counted(code, at)
            yield str(name, "utf-8"), data
        if at != end:
            raise ValueError("a kernel's files do not end with its record")


def _program_files(code: bytes, version: int) -> tuple[int, int]:
    """Where they begin and end. The first kernel's record follows."""
    start = _HEADER.size + _HASH_BYTES + _GAPS[version]
    return start, start + 8 + struct.unpack_from("<Q", code, start)[0]


def _counted(code: bytes, at: int) -> tuple[memoryview, int]:
    end = at + 4 + struct.unpack_from("<I", code, at)[0]
    return memoryview(code)[at + 4 : end], end


def _named(path: bytes) -> bytes:
    return struct.pack("<I", len(path)) + path
