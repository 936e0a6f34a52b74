"""From a node for each way of reaching a file to the files of a program.

Two ways mostly give a file the same includes, and then make one file. They can differ through
`#include_next`, and through a link from another folder.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from clfarm.errors import InputError
from clfarm.programs.nodes import Node, Scopes, is_read_once
from clfarm.programs.reachable_files import Reach


def merged(reach: Reach) -> tuple[list[Node], dict[str, int], Scopes]:
    """The nodes that remain, in their order, and the names with the numbers that they now have."""
    nodes, search, beside = reach.nodes, reach.search, reach.beside
    by_inode: dict[object, list[int]] = defaultdict(list)
    for number, node in enumerate(nodes):
        by_inode[node.inode].append(number)
    groups = [group for group in by_inode.values() if group[1:]]
    linked = [ways for group in groups if (ways := _linked_ways(reach, group))]
    for ways in linked:
        _share_what_is_found(ways)
    meanings = _meanings(nodes, search, beside)
    for ways in linked:
        _check_links(ways, meanings, search, beside)
    keys: list[Hashable] = [
        # Ids have always told apart the folders in which such a file was searched for.
        (node.folder, node.name, node.searched and "include_next" in node.text and (node.place,), m)
        for node, m in zip(nodes, meanings, strict=True)
    ]
    imported = {
        found
        for node in nodes
        for include, found in zip(node.spelled, node.includes, strict=True)
        if include.keyword == "import"
    }
    firsts = _firsts(keys)
    for group in groups:
        first = nodes[group[0]]
        if len({firsts[n] for n in group}) > 1 and (
            imported & {*group} or is_read_once(first.text) or _cannot_be_skipped(reach, first)
        ):
            meant = {meanings[number] for number in group}
            if len(meant) > 1:
                meant = {meanings[n] for n in group if n in reach.read} or {group[0]}
            if len(meant) > 1:
                raise InputError(
                    f"{first.label} is read only once, and what its includes find depends on"
                    " which include reaches it first",
                    "include it in one way everywhere",
                )
            for number in group:
                firsts[number] = min(meant)
    return _renumbered(nodes, firsts, search, beside)


def _cannot_be_skipped(reach: Reach, node: Node) -> bool:
    """Clang never opens a guarded file again. In a copy, `#warning a/*.h` would begin a comment."""
    message = re.search(r"(?:warning|error|pragma)\b.*/\*(?!.*\*/)", node.text)
    return bool(message) and reach.is_guarded(node)


def _linked_ways(reach: Reach, group: Sequence[int]) -> list[Node]:
    """The ways to a file, if a compiler could meet it in one folder and then read it in another."""
    first = reach.nodes[group[0]]
    if not (first.spelled or first.by_macro) or len({reach.nodes[n].folder for n in group}) == 1:
        return []
    if reach.read.isdisjoint(group) or (reach.probed.isdisjoint(group) and reach.is_guarded(first)):
        return []
    ways = [reach.nodes[n] for n in group if n in reach.read or n in reach.probed]
    return ways if len({node.folder for node in ways}) > 1 else []


def _from_its_folder(ways: Sequence[Node]) -> list[int]:
    """Which of a file's includes can find something beside it."""
    unplaced = any(node.place is None for node in ways)
    return [
        index
        for index, include in enumerate(ways[0].spelled)
        if include.quoted and (unplaced or not include.keyword.endswith("_next"))
    ]


def _share_what_is_found(ways: Sequence[Node]) -> None:
    """Where one folder of a linked file lacks a header, only the other can be meant."""
    for index in _from_its_folder(ways):
        if not ways[0].spelled[index].keyword.startswith("__has"):
            found = next((n.includes[index] for n in ways if n.includes[index] is not None), None)
            for node in ways:
                if node.includes[index] is None:
                    node.includes = (*node.includes[:index], found, *node.includes[index + 1 :])


def _check_links(
    ways: Sequence[Node], meanings: Sequence[int], search: dict[str, int], beside: Scopes
) -> None:
    """Clang 15 looks beside the path by which it first met a file, not the one it just took."""

    def found(node: Node) -> tuple[object, ...]:
        numbers = [node.includes[index] for index in _from_its_folder(ways)]
        scope = _meant_beside(beside[node.origin], search, meanings) if node.by_macro else None
        return scope, *(None if number is None else meanings[number] for number in numbers)

    if len(set(map(found, ways))) > 1:
        other = next(node for node in ways if node.folder != ways[0].folder)
        raise InputError(
            f"{ways[0].label} and {other.label} are one file, whose includes find other headers"
            " in each folder; which of them count depends on the compiler",
            "include it by one path everywhere, or replace the link with a copy",
        )


def _meanings(nodes: Sequence[Node], search: dict[str, int], beside: Scopes) -> list[int]:
    """Equal for nodes of one file whose includes find the same, however far they are followed."""
    meanings = _firsts(node.inode for node in nodes)
    while True:
        scopes = _firsts(_meant_beside(scope, search, meanings) for scope in beside.values())
        scope_of = dict(zip(beside, scopes, strict=True))
        finer = _firsts(
            (
                meaning,
                scope_of[node.origin] if node.by_macro else None,
                *(None if number is None else meanings[number] for number in node.includes),
            )
            for node, meaning in zip(nodes, meanings, strict=True)
        )
        if finer == meanings:
            return meanings
        meanings = finer


def _meant_beside(
    scope: dict[str, int], search: dict[str, int], numbers: Sequence[int]
) -> frozenset[tuple[str, int]]:
    return frozenset(
        (name, numbers[found])
        for name, found in scope.items()
        if name not in search or numbers[search[name]] != numbers[found]
    )


def _firsts(keys: Iterable[Hashable]) -> list[int]:
    """For each key, where it first stands."""
    seen: dict[Hashable, int] = {}
    return [seen.setdefault(key, number) for number, key in enumerate(keys)]


def _renumbered(
    nodes: Sequence[Node], firsts: Sequence[int], search: dict[str, int], beside: Scopes
) -> tuple[list[Node], dict[str, int], Scopes]:
    scopes: Scopes = {}
    reached: set[int] = set()
    waiting = [0, *search.values()]
    while waiting:
        if (number := firsts[waiting.pop()]) not in reached:
            reached.add(number)
            node = nodes[number]
            waiting += [found for found in node.includes if found is not None]
            if node.by_macro and node.origin not in scopes:
                scopes[node.origin] = dict(_meant_beside(beside[node.origin], search, firsts))
                waiting += scopes[node.origin].values()
    new = {old: number for number, old in enumerate(sorted(reached))}

    def names(old: dict[str, int]) -> dict[str, int]:
        return {name: new[firsts[old[name]]] for name in sorted(old)}

    kept = [nodes[old] for old in new]
    for node in kept:
        node.includes = tuple(None if old is None else new[firsts[old]] for old in node.includes)
    return kept, names(search), {origin: names(scope) for origin, scope in scopes.items()}
