"""The file names that a macro could paste together from tokens."""

import os
import re
from collections.abc import Container, Iterator

MOST_LINKS = 3
# Publishing writes the lock, and must not change the ids that it has just written there.
_NEVER = ("clfarm.lock", "__pycache__")


def pieced(
    folder: str, tokens: Container[str], inside: str = "", links: int = MOST_LINKS
) -> Iterator[str]:
    """The files under a folder whose names could be pasted together from these.

    A name passes through at most so many links to folders. One more is listed as a file is.
    """
    for entry in os.scandir(os.path.join(folder, inside)):
        if could_be_pieced(entry.name, tokens):
            left = links - entry.is_symlink()
            if left >= 0 and os.path.isdir(entry):
                yield from pieced(folder, tokens, f"{inside}{entry.name}/", left)
            else:
                yield inside + entry.name


def could_be_pieced(entry: str, tokens: Container[str]) -> bool:
    return is_visible(entry) and is_pasted(entry, tokens)


def is_pasted(name: str, tokens: Container[str]) -> bool:
    """Whether tokens can make each word of a name. The device's own macros may give any digits."""
    for word in re.findall(r"\w+", name):
        ends = {0}
        for end in range(1, len(word) + 1):
            if any(word[i:end] in tokens or word[i:end].isdigit() for i in ends):
                ends.add(end)
        if len(word) not in ends:
            return False
    return True


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _NEVER
