"""Finding the places where a text names another file, without preprocessing it.

Conditions are not evaluated, since the predefined macros belong to the device: an include in
dead code counts, and one in a comment does not.
"""

import re
from bisect import bisect_left, bisect_right
from typing import NamedTuple

_SPLICE = r"(?:\\|\?\?/)[ \t]*\n"
# The same without the trigraph. A pattern that begins with one character is found far faster.
_PLAIN_SPLICE = r"\\[ \t]*\n"
_COMMENT = r"/\*(?s:.*?)(?:\*/|\Z)"
# Groups are atomic, never possessive: before Python 3.11.5, `(...)*+` keeps part of a failed round.
_GAP = rf"(?>(?:[ \t\f\v]|(?>{_COMMENT}))*)"
_OPERAND = r"""(?P<operand>"[^"\n]*"|<[^>\n]*>)?"""
_LITERAL = r""""(?>(?:\\.|[^"\\\n]+)*)"?|'(?>(?:\\.|[^'\\\n]+)*)'?"""
_TOKEN = (
    rf"(?=[#%?_/\"'])(?:(?:(?:#|%:|\?\?=){_GAP}(?P<keyword>include_next|include|import)\b"
    rf"|(?P<probe>__has_include(?:_next)?){_GAP}\(){_GAP}{_OPERAND}"
    # Clang takes the rest of these lines as it is, so `/*` starts no comment there.
    rf"|#[ \t]*(?:warning|error)\b[^\n]*|{_COMMENT}|//[^\n]*|{_LITERAL})"
)


class Include(NamedTuple):
    """An `#include` or `__has_include` that spells out its file."""

    name: str
    quoted: bool
    keyword: str
    start: int
    end: int
    """From the keyword to the end of the name, in the text as it was given."""


class Directives(NamedTuple):
    includes: list[Include]
    by_macro: bool
    """Whether a macro names any include."""
    probes_by_macro: bool = False
    """Whether one of those is a `__has_include`, for which a file that is left out is no error."""


def find(text: str) -> Directives:
    spliced, cuts, removed = _splice(text)
    # Includes mostly stand at the top, and what follows the last one need not be read.
    last = max(spliced.rfind("include"), spliced.rfind("import"))
    if last < 0:
        return Directives([], False)
    includes, by_macro = [], set()
    for match in re.finditer(_TOKEN, spliced):
        if match.start() > last:
            break
        if match.lastgroup is None:
            continue
        group = "keyword" if match["keyword"] else "probe"
        before = spliced[spliced.rfind("\n", 0, match.start()) + 1 : match.start()].strip()
        if group == "keyword" and before and not before.endswith("*/"):
            continue
        if operand := match["operand"]:
            start, end = match.start(group), match.end()
            start += removed[bisect_right(cuts, start)]
            end += removed[bisect_left(cuts, end)]
            includes.append(Include(operand[1:-1], operand[0] == '"', match[group], start, end))
        elif not before.endswith("define"):
            by_macro.add(group)
    return Directives(includes, bool(by_macro), "probe" in by_macro)


def redirect(text: str, includes: list[Include], paths: list[str]) -> str:
    """The text with each include naming the given path, and every line where it was."""
    pieces, position = [], 0
    for include, path in zip(includes, paths, strict=True):
        keyword = include.keyword.removesuffix("_next")
        opening = "(" if keyword == "__has_include" else " "
        breaks = "\\\n" * text.count("\n", include.start, include.end)
        pieces += [text[position : include.start], f'{keyword}{opening}{breaks}"{path}"']
        position = include.end
    return "".join([*pieces, text[position:]])


def code(text: str) -> str:
    """The text without its comments and the includes that spell out their file."""

    def kept(match: re.Match[str]) -> str:
        return " " if match["operand"] or match[0][0] == "/" else match[0]

    return re.sub(_TOKEN, kept, _splice(text)[0])


def directive_lines(text: str) -> str:
    """The `code` of the directives alone, since no other token can become an include's name."""
    spliced = _splice(text)[0]
    start = r"(?:#|%:|\?\?=)" if "%:" in spliced or "??=" in spliced else "#"
    return code("\n".join(re.findall(rf"{start}(?>(?:[^\n/]+|{_COMMENT}|/)*)", spliced)))


def _splice(text: str) -> tuple[str, list[int], list[int]]:
    """Join continued lines; also where each join lies, and how much was cut before it."""
    cuts: list[int] = []
    removed = [0]
    if "\\" not in text and "??/" not in text:
        return text, cuts, removed
    splice = _SPLICE if "??/" in text else _PLAIN_SPLICE
    for match in re.finditer(splice, text):
        cuts.append(match.start() - removed[-1])
        removed.append(removed[-1] + len(match[0]))
    return re.sub(splice, "", text), cuts, removed
