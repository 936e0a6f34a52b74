"""PoCL's binary format, as far as is needed to keep PoCL from compiling. Versions 3.1 and 7.1.

A binary is a header, the program's own files, and each kernel with its files. PoCL unpacks the
files into its cache. If it finds `program.bc` there, it compiles that for each new local size;
if not, it runs the kernel's generic version.
"""

import struct

_MAGIC = b"poclbin\0"
# Magic, device, format version and kernel count; then flags and the number of the program's files.
_HEADER = struct.Struct("<8sQII12x")
_HASH_BYTES = 41
# By format version, the bytes between the hash and the program's files.
_GAPS = {9: 0, 11: 8}
_BITCODE, _HIDDEN = b"/program.bc", b"/program.no"


def has_bitcode(code: bytes) -> bool:
    return _named(_HIDDEN) not in code[:256]


def without_bitcode(code: bytes) -> bytes | None:
    """None unless every kernel has a generic version, in a format that is known."""
    try:
        magic, _, version, kernels = _HEADER.unpack_from(code)
        if magic != _MAGIC or version not in _GAPS or not kernels:
            return None
        files = _HEADER.size + _HASH_BYTES + _GAPS[version]
        position = end = files + 8 + struct.unpack_from("<Q", code, files)[0]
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
    changed = bytearray(code)
    changed[at : at + len(_named(_HIDDEN))] = _named(_HIDDEN)
    # The hash names the folder in the cache, where another run may have left the bitcode.
    changed[_HEADER.size] = ord("z")
    return bytes(changed)


def _named(path: bytes) -> bytes:
    return struct.pack("<I", len(path)) + path
