"""Which of a scan's files a compiler could come to.

A scan holds every file that any macro could name. That is too wide a reason to refuse a program,
so this follows only the names that each directive's own macros could spell.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from clfarm.programs import directives, options
from clfarm.programs.nodes import Node, Scopes
from clfarm.programs.pasted_names import is_pasted

_WORD = r'\w+|[<"#]'


class MacroUse(NamedTuple):
    """An include that a macro names, or a condition."""

    keyword: str
    words: set[str]
    """Its own, and those of every macro that it could expand."""

    @property
    def probes(self) -> bool:
        return self.keyword in ("if", *directives.PROBES)

    @property
    def quoted(self) -> bool:
        return not self.words.isdisjoint('"#')

    @property
    def angled(self) -> bool:
        return "<" in self.words

    def could_name(self, names: Iterable[str]) -> list[str]:
        if self.keyword == "if" and self.words.isdisjoint(directives.PROBES):
            return []
        return [name for name in names if is_pasted(name, self.words)]


class Reach:
    def __init__(
        self, nodes: list[Node], arguments: Sequence[str], search: dict[str, int], beside: Scopes
    ) -> None:
        self.nodes, self.search, self.beside = nodes, search, beside
        self._arguments = arguments
        self._lines = cache(directives.lines)

    @cached_property
    def read(self) -> set[int]:
        read, waiting = {0}, [0]
        while waiting:
            found = self._targets(self.nodes[waiting.pop()], probes=False) - read
            read |= found
            waiting += found
        return read

    @cached_property
    def probed(self) -> set[int]:
        return set().union(*(self._targets(self.nodes[n], probes=True) for n in self.read))

    @cached_property
    def macros(self) -> dict[str, set[str]]:
        """The words in every definition of each macro."""
        macros: dict[str, set[str]] = defaultdict(set)
        for define in filter(None, map(options.as_define, self._arguments)):
            macros[define.name].update(re.findall(_WORD, define.value))
        for name, *body in self._operands("define"):
            macros[name].update(body)
        return macros

    def uses(self, node: Node) -> list[MacroUse]:
        uses = []
        for keyword, rest in self._lines(node.text):
            if keyword in (*directives.INCLUDES, "if", "elif"):
                words, new = set[str](), set(re.findall(_WORD, rest))
                # In a macro, `__has_include_next` is no different from `__has_include`.
                follows = "__has_include_next" in new
                while new:
                    words |= new
                    new = {inner for word in new for inner in self.macros.get(word, ())} - words
                uses.append(
                    MacroUse("__has_include_next" if follows else keyword.removeprefix("el"), words)
                )
        return uses

    def named(self, node: Node, use: MacroUse) -> set[int]:
        """The files that a macro could give a directive."""
        scope = self.beside[node.origin] if use.quoted else {}
        hidden = scope if not use.angled else {}
        searched = {self.search[n] for n in use.could_name(self.search) if n not in hidden}
        return searched | {scope[name] for name in use.could_name(scope)}

    def is_guarded(self, node: Node) -> bool:
        """Whether an `#ifndef` makes every reading of it after the first one empty."""
        guard = directives.guard(node.text)
        return guard is not None and all(guard != name for name, *_ in self._operands("undef"))

    def _operands(self, keyword: str) -> Iterable[list[str]]:
        lines = (line for node in self.nodes for line in self._lines(node.text))
        return filter(None, (re.findall(_WORD, rest) for word, rest in lines if word == keyword))

    def _targets(self, node: Node, *, probes: bool) -> set[int]:
        targets = {
            found
            for include, found in zip(node.spelled, node.includes, strict=True)
            if found is not None and (include.keyword in directives.PROBES) == probes
        }
        for use in self.uses(node) if node.by_macro else ():
            if use.probes == probes:
                targets |= self.named(node, use)
        return targets
