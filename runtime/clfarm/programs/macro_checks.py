"""The uses of macros in includes that would mean something else once a program is laid out."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from clfarm.errors import InputError
from clfarm.programs import directives, options
from clfarm.programs.nodes import Node

_START = r"(?m)^[^\S\n]*(?:#|%:)[^\S\n]*"


def check(
    nodes: Sequence[Node], arguments: Sequence[str], exists: Callable[[str, str], bool]
) -> None:
    """`exists` says whether a quoted name finds a file, from an includer's folder."""
    macros = None
    for node in nodes:
        if node.by_macro and directives.mentions(node.text, "_next", "import"):
            _check_keywords(node)
        for include, found in zip(node.spelled, node.includes, strict=True):
            if not (macro := directives.enclosing_macro(node.text, include)):
                continue
            macros = macros or _Macros(nodes, arguments)
            if include.quoted:
                # It is answered once for all, but a compiler looks beside the file that asks.
                folders = {user.folder for user in macros.users(macro)}
                differs = any(exists(include.name, f) != (found is not None) for f in folders)
            else:
                differs = any(word in macros.bodies for word in re.findall(r"\w+", include.name))
            if differs:
                raise InputError(
                    f"macro {macro} in {node.label} asks for {include.name}, and the answer"
                    " depends on where the macro is used",
                    "write that __has_include in the #if itself",
                )


def _check_keywords(node: Node) -> None:
    """A macro's name finds a file that forwards, and that has no place and is another file."""
    from clfarm.programs.macro_includes import SOURCE_SUFFIXES

    if node.depth < 0 and not node.label.endswith(SOURCE_SUFFIXES):
        return
    uses = [r"(import)\b"]
    if node.place is not None:
        uses += [r"(include_next)\b", r"(?:el)?if\b.*(__has_include_next)\s*\("]
    code = re.sub(r"(?s)/\*.*?\*/", " ", directives.code(node.text))
    if use := re.search(f"{_START}(?:{'|'.join(uses)})", code):
        raise InputError(
            f"a macro names the file of an {use[use.lastindex or 0]} in {node.label},"
            " which the farm cannot follow",
            "spell the name out",
        )


class _Macros:
    def __init__(self, nodes: Sequence[Node], arguments: Sequence[str]) -> None:
        self.bodies: dict[str, set[str]] = defaultdict(set)
        """The words in every definition of each macro."""
        self._conditions: list[tuple[Node, set[str]]] = []
        for define in filter(None, map(options.as_define, arguments)):
            self.bodies[define.name].update(re.findall(r"[\w$]+", define.value))
        for node in nodes:
            lines = directives.directive_lines(node.text)
            for name, body in re.findall(rf"{_START}define\s+([\w$]+)(.*)", lines):
                self.bodies[name].update(re.findall(r"[\w$]+", body))
            conditions = " ".join(re.findall(rf"{_START}(?:el)?if\b(.*)", lines))
            self._conditions.append((node, set(re.findall(r"[\w$]+", conditions))))

    def users(self, macro: str) -> list[Node]:
        """The files with a condition that could expand a macro, through others too."""
        names = {macro}
        while more := {name for name, words in self.bodies.items() if words & names} - names:
            names |= more
        return [node for node, words in self._conditions if words & names]
