"""Whether two runs of a trial gave the same answer."""

from collections.abc import Callable, Sequence

from clfarm.records import Blob
from clfarm_farm.builds.trial import Output


def disagreement(
    ours: Sequence[Output],
    theirs: Sequence[Output],
    tolerance: float,
    read: Callable[[Blob], bytes],
) -> str | None:
    """The first difference past the tolerance. Only outputs whose hashes differ are read."""
    for one, other in zip(ours, theirs, strict=True):
        if one.blob == other.blob:
            continue
        if not one.stored:
            return f"argument {one.argument} has different integer values"
        import numpy as np

        a, b = (np.frombuffer(read(out.blob), out.type) for out in (one, other))
        close = np.isclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)
        if (apart := np.flatnonzero(~close)).size:
            first = apart[0]
            return (
                f"argument {one.argument} differs in {apart.size:,} of {a.size:,} values,"
                f" first at [{first}]: {a[first]:.7g} against {b[first]:.7g}"
            )
    return None
