"""How large a program or a submission may be. Each is well above any real use that we know."""

from clfarm.errors import InputError

FILE_BYTES = 32 * 2**20
PROGRAM_BYTES = 256 * 2**20
FILES = 10_000
INCLUDE_DEPTH = 100
"""Clang stops at 200, and a macro include takes two of those."""
OPTION_BYTES = 256 * 2**10
VARIANTS = 10_000


def too_large(source: str) -> InputError:
    return InputError(
        f"{source} reaches more than the limit of {FILES:,} files or {PROGRAM_BYTES // 2**20} MiB",
        "split the program, or name -I folders that hold only headers",
    )
