"""A shared library that has symbols and no code. Having PoCL compile one takes half a second."""

import ctypes
import struct
from collections.abc import Sequence

_AT_SYSINFO_EHDR = 33
_LOAD, _DYNAMIC, _GNU_STACK, _READ_WRITE = 1, 2, 0x6474E551, 6
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = 4, 5, 6, 10, 11
_GLOBAL_OBJECT = 0x11
_HEADER = struct.Struct("=20sIQQQ4sHHH6x")
_SEGMENT = struct.Struct("=IIQQQQQQ")
_SYMBOL = struct.Struct("=IBxHQ8x")
_TAGS = struct.Struct("=10Q16x")


def with_symbols(names: Sequence[str]) -> bytes:
    """A 64-bit ELF file for this machine, in which `dlsym` finds each name."""
    dynamic = _HEADER.size + 3 * _SEGMENT.size
    strings, symbols = b"\0", bytes(_SYMBOL.size)
    for name in names:
        symbols += _SYMBOL.pack(len(strings), _GLOBAL_OBJECT, 1, dynamic)
        strings += name.encode() + b"\0"
    # One bucket, whose chain runs from the last symbol to the first.
    count = len(names)
    hashes = struct.pack(f"={count + 4}I", 1, count + 1, count, 0, *range(count))
    at_symbols = dynamic + _TAGS.size
    at_hashes = at_symbols + len(symbols)
    at_strings = at_hashes + len(hashes)
    size, own = at_strings + len(strings), _own_header()
    parts = (
        _HEADER.pack(own[:20], 1, 0, _HEADER.size, 0, own[48:52], _HEADER.size, _SEGMENT.size, 3),
        _SEGMENT.pack(_LOAD, _READ_WRITE, 0, 0, 0, size, size, 2**16),
        _SEGMENT.pack(_DYNAMIC, _READ_WRITE, *[dynamic] * 3, _TAGS.size, _TAGS.size, 8),
        _SEGMENT.pack(_GNU_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 16),
        _TAGS.pack(
            *(_DT_HASH, at_hashes, _DT_STRTAB, at_strings, _DT_STRSZ, len(strings)),
            *(_DT_SYMTAB, at_symbols, _DT_SYMENT, _SYMBOL.size),
        ),
    )
    return b"".join((*parts, symbols, hashes, strings))


def _own_header() -> bytes:
    """The header of the library that Linux maps into every process, which names the machine."""
    getauxval = ctypes.CDLL(None).getauxval
    getauxval.restype = ctypes.c_void_p
    return ctypes.string_at(getauxval(ctypes.c_ulong(_AT_SYSINFO_EHDR)), _HEADER.size)
