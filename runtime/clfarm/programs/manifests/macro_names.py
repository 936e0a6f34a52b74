"""Which of a portable program's files its macros could include.

Its id holds whole folders, of which a compiler reads a few files. A manifest names only those.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from clfarm.programs import directives, options
from clfarm.programs.pasted_names import is_pasted
from clfarm.programs.snapshot import Snapshot

# A name may hold these too, and then has several spellings.
_RARE = r"[$\\]|\w*[^\0-\x7f]\w*"
_WORD = rf"{_RARE}|\w+|##|%:%:|<"
# Pasting may make the name of any macro, and a driver's own macros may hold any word.
_UNPREDICTABLE = rf"{_RARE}|##|%:%:|(?!__VA_|__has_include)(?:__|cl_|CL_)\w+"
_CONDITIONS = ("if", "elif")
_lines = lru_cache(4096)(directives.lines)


class MacroNames:
    """With `probing`, a macro is given to `__has_include`, and so every name counts."""

    def __init__(self, snapshot: Snapshot, *, probing: bool) -> None:
        self._snapshot, self._probing = snapshot, probing
        self._macros: dict[str, set[str]] = defaultdict(set)
        for define in filter(None, map(options.as_define, snapshot.program.options)):
            self._macros[define.name].update(re.findall(_WORD, define.value))
        self.reached: set[int] = set()
        """The files that a compiler could come to."""
        new = {0}
        # A file that is reached later may define a macro that an earlier one uses.
        while new:
            self.reached |= new
            for number in new if snapshot.program.widened else ():
                self._define(snapshot.texts[number])
            new = {target for number in self.reached for target in self._targets(number)}
            new -= self.reached

    def could_name(self, number: int, names: Iterable[str]) -> list[str]:
        words = None if self._probing else self._words(number, directives.INCLUDES)
        return [name for name in names if words is None or is_pasted(name, words)]

    def could_use_angles(self, number: int) -> bool:
        words = None if self._probing else self._words(number, directives.INCLUDES)
        return words is None or "<" in words

    def could_test(self, number: int, macro: str) -> bool:
        """Whether one of the file's conditions could expand the macro."""
        words = self._words(number, _CONDITIONS) if self._snapshot.program.widened else None
        return words is None or macro in words

    def _words(self, number: int, keywords: tuple[str, ...]) -> set[str] | None:
        """Those of a file's directives, and of every macro that they could expand. None for any."""
        texts = (rest for word, rest in _lines(self._snapshot.texts[number]) if word in keywords)
        words, new = set[str](), set(re.findall(_WORD, " ".join(texts)))
        while new:
            words |= new
            new = {inner for word in new for inner in self._macros.get(word, ())} - words
        return None if any(re.fullmatch(_UNPREDICTABLE, word) for word in words) else words

    def _define(self, text: str) -> None:
        bodies = (re.findall(_WORD, rest) for word, rest in _lines(text) if word == "define")
        for name, *body in filter(None, bodies):
            self._macros[name].update(body)

    def _targets(self, number: int) -> set[int]:
        program = self._snapshot.program
        file = program.files[number]
        targets = {target for target in file.includes if target is not None}
        for table in () if file.scope is None else (program.search, program.scopes[file.scope]):
            targets.update(table[name] for name in self.could_name(number, table))
        return targets
