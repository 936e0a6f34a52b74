"""A file as a scan reaches it. One file has a node for each way in which it was found."""

import re
import sys

from clfarm.programs import directives

Origin = tuple[str, int | None]
"""A node's folder and place, which decide what its includes find."""
Scopes = dict[Origin, dict[str, int]]
"""Per origin, the names that a macro could give an include and that lie beside."""


class Node:
    def __init__(self, label: str, folder: str, text: str, depth: int) -> None:
        # Interned, so that the variants of a program share their texts.
        self.label, self.folder, self.text, self.depth = label, folder, sys.intern(text), depth
        self.name = ""
        self.inode: object = None
        self.spelled: list[directives.Include] = []
        self.includes: tuple[int | None, ...] = ()
        """Per spelled-out include, the number of the node that it finds."""
        self.macro_keywords: frozenset[str] = frozenset()
        self.by_macro = self.probes_by_macro = False
        self.place: int | None = None
        """The searched folder after which `#include_next` goes on.

        A file that is found beside its includer has the includer's place.
        """
        self.searched = False
        """Whether it was found in that folder itself."""

    @property
    def origin(self) -> Origin:
        return self.folder, self.place


def is_read_once(text: str) -> bool:
    once = r'pragma\s+once|_Pragma\s*\(\s*"\s*once'
    return bool(re.search(once, text) or re.search(once, directives.code(text)))
