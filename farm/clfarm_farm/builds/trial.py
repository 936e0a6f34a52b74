"""Trials: declared launches, and what came of them."""

from typing import Annotated, Literal

import msgspec
from msgspec.structs import force_setattr

from clfarm.hashing import sha256
from clfarm.programs.sizes import LocalSize
from clfarm.records import Blob

TYPE = r"(u?(?:char|short|int|long)|half|float|double)(2|3|4|8|16)?"
"""An OpenCL C scalar or vector type."""

_Type = Annotated[str, msgspec.Meta(pattern=rf"\A{TYPE}\Z")]
_Count = Annotated[int, msgspec.Meta(ge=1, lt=2**40)]
_Extents = Annotated[tuple[_Count, ...], msgspec.Meta(min_length=1, max_length=3)]
_Seed = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class _Argument(msgspec.Struct, frozen=True, tag_field="kind"):
    pass


class Scalar(_Argument, frozen=True, tag="scalar"):
    type: _Type
    value: int | float | tuple[int | float, ...]
    """One number fills every component of a vector."""


class Buffer(_Argument, frozen=True, tag="buffer"):
    type: _Type
    count: _Count
    seed: _Seed | None = None
    """Without a seed the buffer starts as zeros."""
    range: tuple[float, float] | None = None
    """Seeded values lie in [low, high); by default [0, 1), or [0, 100) for integers."""


class Local(_Argument, frozen=True, tag="local"):
    bytes: _Count


class Image(_Argument, frozen=True, tag="image"):
    size: _Extents
    order: Literal["R", "RG", "RGBA"] = "RGBA"
    type: Literal["FLOAT", "UNORM_INT8", "UNSIGNED_INT8", "UNSIGNED_INT32", "SIGNED_INT32"] = (
        "FLOAT"
    )
    seed: _Seed | None = None


class Sampler(_Argument, frozen=True, tag="sampler"):
    normalized: bool = False
    addressing: Literal["NONE", "CLAMP", "CLAMP_TO_EDGE", "REPEAT"] = "CLAMP_TO_EDGE"
    filter: Literal["NEAREST", "LINEAR"] = "NEAREST"


Argument = Scalar | Buffer | Local | Image | Sampler


class Trial(msgspec.Struct, frozen=True):
    kernel: Annotated[str, msgspec.Meta(min_length=1)]
    global_size: _Extents
    local_size: LocalSize | None = None
    arguments: tuple[Argument, ...] = ()
    tolerance: Annotated[float, msgspec.Meta(ge=0)] = 1e-4
    """How far floating-point outputs may differ, relative to their size or to 1."""
    timeout: Annotated[float, msgspec.Meta(gt=0)] = 60.0

    @property
    def id(self) -> str:
        return sha256(msgspec.json.encode(self))[:16]


class Output(msgspec.Struct, frozen=True):
    """A buffer or image after one launch."""

    argument: int
    type: Annotated[str, msgspec.Meta(pattern=r"\A(u?int|float)(8|16|32|64)\Z")]
    """The NumPy name of its elements."""
    blob: Blob
    """Only floating-point outputs are stored, since the others must be equal to the byte."""

    @property
    def stored(self) -> bool:
        return self.type.startswith("float")


class TrialResult(msgspec.Struct, frozen=True):
    trial: Trial
    problem: str | None = None
    seconds: float | None = None
    """The median kernel time."""
    samples: tuple[float, ...] = ()
    clock: Literal["events", "wall"] = "events"
    """`wall` where the driver's profiling events hold no real times."""
    outputs: tuple[Output, ...] = ()
    cause: Literal["declaration", "mismatch", "interrupted"] | None = None
    """Of the problem. An interrupted trial died, or ran out of time or memory: it may yet pass."""

    def __post_init__(self) -> None:
        if self.problem and not self.cause:
            # The first release stored only the message.
            mismatch = self.problem.startswith("the binary's output")
            force_setattr(self, "cause", "mismatch" if mismatch else "interrupted")
