"""From a source and its options to a snapshot."""

import os
from collections.abc import Sequence
from pathlib import Path

from clfarm.hashing import sha256
from clfarm.programs import directives, options
from clfarm.programs.include_graph import IncludeGraph
from clfarm.programs.nodes import Node, Scopes
from clfarm.programs.program import NEWEST_VERSION, File, Program
from clfarm.programs.reading import TEXT_NAME, Source
from clfarm.programs.snapshot import Snapshot
from clfarm.system import host
from clfarm.text import exact_bytes, storable


def scan(
    source: Source,
    arguments: str | Sequence[str] | None = None,
    base: Path | None = None,
    within: Path | None = None,
    *,
    any_case: bool = True,
) -> Snapshot:
    """`source` is text or a path. Relative paths start at `base`, or the working directory.

    With `within`, no file outside that folder is read, but for PyOpenCL's own headers. Without
    `any_case`, an include finds only what this system's drivers would.
    """
    parsed = options.parse(arguments)
    options.check(parsed.arguments)
    start = os.path.abspath(base) if base else os.getcwd()
    graph = IncludeGraph(parsed.folders, start, within, any_case=any_case)
    return _snapshot(graph, source, parsed.arguments)


def scan_to_compile_here(source: Source, arguments: Sequence[str]) -> Snapshot:
    """Also takes what the farm refuses: any option, and includes by absolute path."""
    parsed = options.parse(arguments)
    graph = IncludeGraph(parsed.folders, os.getcwd(), portable=False)
    return _snapshot(graph, source, parsed.arguments)


def _snapshot(graph: IncludeGraph, source: Source, arguments: tuple[str, ...]) -> Snapshot:
    graph.add_source(source)
    nodes = graph.nodes
    if any("__has_include" in argument.partition("=")[2] for argument in arguments):
        nodes[0].by_macro = nodes[0].probes_by_macro = True
    notes = _notes(graph)
    search: dict[str, int] = {}
    beside: Scopes = {}
    indirect: list[str] = []
    if first := next((node for node in nodes if node.by_macro), None):
        from clfarm.programs.macro_candidates import MacroCandidates

        candidates = MacroCandidates(graph, arguments)
        arguments, indirect = candidates.arguments, candidates.indirect_names()
        search, beside = candidates.search, candidates.beside
    # Refuse what no one graph could say, and keep one node of those that mean the same.
    spelled = (include for node in nodes for include in node.spelled)
    unusual = any(one.keyword in directives.PROBES or "/*" in one.name for one in spelled)
    repeats = len({node.inode for node in nodes}) < len(nodes)
    if beside or unusual or repeats:
        from clfarm.programs import macro_checks, merging
        from clfarm.programs.reachable_files import Reach

        reach = Reach(nodes, arguments, search, beside)
        macro_checks.check(reach, indirect, graph.inode_found)
        if repeats:
            nodes, search, beside = merging.merged(reach)
    if first:
        notes.append(
            f"a macro names an include in {first.label}, so the program holds every file that"
            f" it could name ({len(nodes) - 1}), and a change to any of them rebuilds it"
        )
    program = _program(nodes, arguments, search, beside)
    texts, paths = zip(*((node.text, node.label) for node in nodes), strict=True)
    return Snapshot(
        program.identify(), program, texts, paths, tuple(notes), ignored_case=bool(graph.misspelt)
    )


def _program(
    nodes: Sequence[Node], arguments: tuple[str, ...], search: dict[str, int], beside: Scopes
) -> Program:
    scopes: list[dict[str, int]] = []
    files = []
    raw = False
    for node in nodes:
        if node.by_macro and beside[node.origin] not in scopes:
            scopes.append(beside[node.origin])
        scope = scopes.index(beside[node.origin]) if node.by_macro else None
        try:
            data = node.text.encode()
        except UnicodeEncodeError:
            data, raw = exact_bytes(node.text), True
        files.append(File(sha256(data), node.includes, scope))
    uses_names = directives.uses_file_name([*(node.text for node in nodes), *arguments])
    names = _file_names(nodes) if uses_names else ()
    # The first release built these wrongly, so its binaries must not be found.
    corrected = raw or names or options.redefines_strictly(arguments)
    version = NEWEST_VERSION if corrected else 1
    return Program(arguments, tuple(files), search, tuple(scopes), version, names)


def _file_names(nodes: Sequence[Node]) -> tuple[str, ...]:
    """For `__FILE__`: paths from the source's folder, which are alike on every machine."""
    source, *headers = nodes
    top = os.path.join(host.resolve(source.folder), "")
    names = ["" if source.label == TEXT_NAME else os.path.basename(source.label)]
    for node in headers:
        path = os.path.join(node.folder, node.name)
        parts = Path(path.removeprefix(top)).parts
        names.append(storable("/".join(parts if path.startswith(top) else parts[-2:])))
    return tuple(names) if any(names) else ()


def _notes(graph: IncludeGraph) -> list[str]:
    clocks = [
        f"{node.label} uses {macro}, which will keep the value that it had on the farm"
        for node in graph.nodes
        if (macro := directives.clock_macro(node.text))
    ]
    return clocks + [
        f"{name} is included, but the file is {found}; a driver on Linux would not find it"
        for name, found in graph.misspelt.items()
    ]
