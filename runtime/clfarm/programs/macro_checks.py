"""The includes that would mean something else once a program is laid out."""

import re
from collections.abc import Callable, Sequence

from clfarm.errors import InputError
from clfarm.programs import directives, macro_includes
from clfarm.programs.nodes import Node, is_read_once
from clfarm.programs.reachable_files import MacroUse, Reach

Finder = Callable[[str, str], object]
"""From a name, and the includer's folder if it is quoted, to the inode that it finds."""


def check(reach: Reach, indirect: Sequence[str], finds: Finder) -> None:
    for number, node in enumerate(reach.nodes):
        for include, found in zip(node.spelled, node.includes, strict=True):
            macro = directives.enclosing_macro(node.text, include)
            if macro and number in reach.read:
                _check_probe(reach, macro, include, found is not None, finds)
            if directives.opens_comment_if_skipped(node.text, include) and number in reach.read:
                raise InputError(
                    f"in {node.label}, <{include.name}> begins a comment if its #if is skipped",
                    "write the name in quotes",
                )
        unusual = not node.macro_keywords <= {"include", "__has_include"}
        if node.by_macro and (unusual or indirect) and number in reach.read:
            for use in reach.uses(node):
                _check_keyword(reach, node, use)
                for name in use.could_name(indirect):
                    _check_roundabout(reach, node, use, name, finds)


def _check_probe(
    reach: Reach, macro: str, probe: directives.Include, answer: bool, finds: Finder
) -> None:
    """One in a macro is answered once for all, but a compiler answers it at each use."""
    for node in (reach.nodes[number] for number in sorted(reach.read)):
        if not any(macro in use.words for use in reach.uses(node)):
            continue
        if probe.quoted:
            differs = bool(finds(probe.name, node.folder)) != answer
        else:
            differs = any(word in reach.macros for word in re.findall(r"\w+", probe.name))
        if differs:
            raise InputError(
                f"macro {macro} asks for {probe.name} in {node.label}, and the answer"
                " depends on where the macro is used",
                "write that __has_include in the #if itself",
            )


def _check_keyword(reach: Reach, node: Node, use: MacroUse) -> None:
    """A macro's name finds a file that forwards, and that has no place and is another file."""
    if use.keyword == "import":
        targets = (reach.nodes[number] for number in reach.named(node, use))
        differs = not all(is_read_once(one.text) or reach.is_guarded(one) for one in targets)
    elif use.keyword.endswith("_next") and node.place is not None:
        places = (reach.nodes[number].place for number in reach.named(node, use))
        differs = any(place is not None and place <= node.place for place in places)
    else:
        return
    if differs:
        raise InputError(
            f"a macro names the file of an {use.keyword} in {node.label},"
            " which the farm cannot follow",
            "spell the name out",
        )


def _check_roundabout(reach: Reach, node: Node, use: MacroUse, name: str, finds: Finder) -> None:
    """Laid out, a program has no links, and none of the folders that hold no header."""
    for folder in [""] * use.angled + [node.folder] * use.quoted:
        scope = reach.beside[node.origin] if folder else {}
        number = macro_includes.found_when_laid_out(name, reach.search, scope)
        laid_out = None if number is None else reach.nodes[number].inode
        meant = finds(name, folder)
        if number != 0 and (bool(laid_out) != bool(meant) if use.probes else laid_out != meant):
            raise InputError(
                f"a macro in {node.label} could name the include {name},"
                " which the farm cannot follow through its `..`",
                "name the file without entering a folder and leaving it again",
            )
