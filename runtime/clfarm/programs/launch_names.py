"""The text of a launch, such as `blur 16x16 offset`, as in the label of a binary."""

MOST_WATCHED = 256
"""Of one program's launches. Watching costs time, and later launches rarely have new sizes."""


def short_size(size: str) -> str:
    """`64x1x1` as `64`."""
    return size.removesuffix("x1").removesuffix("x1")


def launch_name(kernel: str, size: str, *, offset: bool = False) -> str:
    return f"{kernel} {size}{' offset' * offset}"


def size_in(launch: str) -> str:
    """Empty for a kernel's generic code, which goes by the kernel's name alone."""
    return launch.partition(" ")[2].removesuffix(" offset")
