"""Adding to an include graph every file that a macro could name."""

import os
from collections.abc import Sequence

from clfarm.programs import macro_includes, pasted_names
from clfarm.programs.include_graph import IncludeGraph
from clfarm.programs.nodes import Scopes
from clfarm.programs.paths import as_files_are_named, is_rooted


class MacroCandidates:
    """Making one adds the files to the graph."""

    def __init__(self, graph: IncludeGraph, arguments: Sequence[str]) -> None:
        self._graph = graph
        self.arguments, self._mapped = macro_includes.map_absolute_folders(arguments)
        self._spellings = macro_includes.Spellings(self.arguments)
        self.search: dict[str, int] = {}
        """What each name finds through the folders."""
        self.beside: Scopes = {}
        """What it finds instead beside the files that use macros."""
        self._listed = {
            name for folder in graph.folders for name in macro_includes.files_under(folder)
        }
        for alias, folder in self._mapped.items():
            self._listed |= {f"{alias}/{name}" for name in macro_includes.files_under(folder)}
        read = 0
        # New files can spell new names, so go round until none turns up.
        while read < len(graph.nodes):
            for node in filter(graph.is_first, graph.nodes[read:]):
                self._spellings.add(node.text)
            read = len(graph.nodes)
            self._add_names()
            graph.follow()

    def indirect_names(self) -> list[str]:
        names = self._spellings.indirect_names()
        return [name for name in names if name.split("/")[0] not in self._mapped]

    def _add_names(self) -> None:
        graph, spellings = self._graph, self._spellings
        if graph.portable and spellings.absolute:
            macro, path = next(iter(spellings.absolute.items()))
            raise macro_includes.absolute_include(path, f"macro {macro}")
        # Such a probe may be expanded in any file, and must never miss one in silence.
        probing = any(node.probes_by_macro for node in graph.nodes)
        for node in graph.nodes:
            node.by_macro |= probing
            if node.by_macro and node.origin not in self.beside:
                self.beside[node.origin] = {}
                self._listed |= self._in_defined_folders(node.folder)
        probed = {*graph.folders, *(folder for folder, _ in self.beside)} if probing else ()
        tokens = as_files_are_named(spellings.tokens)
        for folder in filter(os.path.isdir, probed):
            self._listed.update(pasted_names.pieced(folder, tokens))
        for name in sorted(self._listed | spellings.names()):
            found = self._add_name(name, any_case=False)
            is_header = name.lower().endswith(macro_includes.SOURCE_SUFFIXES)
            if not found and graph.any_case and is_header and not probing:
                self._add_name(name, any_case=True)

    def _add_name(self, name: str, *, any_case: bool) -> bool:
        """Whether it finds any file."""
        alias, _, inside = name.partition("/")
        number = (
            self._graph.add_beside(self._mapped[alias], inside, None, any_case=any_case)
            if alias in self._mapped
            else self._graph.add_searched(name, any_case=any_case)
        )
        found = number is not None
        if number is not None:
            self.search[name] = number
        for (folder, place), scope in self.beside.items():
            number = self._graph.add_beside(folder, name, place, any_case=any_case)
            found |= number is not None
            if number is not None and number != self.search.get(name):
                scope[name] = number
        return found

    def _in_defined_folders(self, folder: str) -> set[str]:
        names = {
            macro_includes.usable_name(f"{value}/{name}")
            for value in self._spellings.defined
            if value and not is_rooted(value)
            for start in (folder, *self._graph.folders)
            if os.path.isdir(os.path.join(start, value))
            for name in macro_includes.files_under(os.path.join(start, value))
        }
        return set(filter(None, names))
