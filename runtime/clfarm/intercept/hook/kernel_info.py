"""A served program's kernels, described as its source build describes them.

On the wire, an interface is texts that each end with a NUL. A kernel has its name, its attributes
and its number of arguments; each argument then has the five answers of `clGetKernelArgInfo`.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import Any

_ANSWERS = 5


def pack(interface: Iterable[Any]) -> bytes:
    texts = []
    for name, attributes, arguments in interface:
        texts += [name, attributes, len(arguments), *(one for given in arguments for one in given)]
    return "".join(f"{text}\0" for text in texts).encode()


def unpack(packed: bytes) -> list[Any]:
    texts, kernels = iter(packed.decode().split("\0")[:-1]), []
    for name in texts:
        attributes, arguments = next(texts), []
        for _ in range(int(next(texts))):
            address, access, type_name, qualifier, own_name = islice(texts, _ANSWERS)
            arguments.append((int(address), int(access), type_name, int(qualifier), own_name))
        kernels.append((name, attributes, arguments))
    return kernels
