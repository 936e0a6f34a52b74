"""Finding the places where a text names another file, without preprocessing it.

Conditions are not evaluated, since the predefined macros belong to the device: an include in
dead code counts, and one in a comment does not.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

INCLUDES = ("include", "include_next", "import")
PROBES = ("__has_include", "__has_include_next")

_SPLICE = r"\\[ \t\f\v]*\n"
_SPLICE_OR_TRIGRAPH = r"(?:\\|\?\?/)[ \t\f\v]*\n|\?\?([=/'()!<>-])"
_TRIGRAPHS = dict(zip("=/'()!<>-", "#\\^[]|{}~", strict=True))
_COMMENT = r"/\*(?s:.*?)(?:\*/|\Z)"
# Groups are atomic, never possessive: before Python 3.11.5, `(...)*+` keeps part of a failed round.
_GAP = rf"(?>(?:[ \t\f\v]|(?>{_COMMENT}))*)"
_OPERAND = r"""(?P<operand>"[^"\n]*"|<[^>\n]*>)?"""
_LITERAL = r""""(?>(?:\\.|[^"\\\n]+)*)"?|'(?>(?:\\.|[^'\\\n]+)*)'?"""
_HASH = r"(?:#|%:)"
_TOKEN = (
    rf"(?=[#%/<\"']|__h)(?:(?:{_HASH}{_GAP}(?P<keyword>include_next|include|import)\b"
    rf"|(?P<probe>__has_include(?:_next)?){_GAP}\(){_GAP}{_OPERAND}"
    r"|(?P<alias>\b__has_include(?:_next)?\b)"
    # Clang takes the rest of these lines as it is, so `/*` starts no comment there.
    rf"|{_HASH}{_GAP}(?:warning|error|pragma\b{_GAP}mark)\b[^\n]*"
    # Nor does it in a name that is given to an alias of `__has_include`.
    r"|<[\w./+-]*/\*[\w./+*-]*>"
    rf"|{_COMMENT}|//[^\n]*|{_LITERAL})"
)
# What stands before a `__has_include` that is itself being asked about, or defined.
_MENTION = r"(?:\bdefined\s*\(?|(?:#|%:)\s*(?:(?:el)?ifn?def|define|undef|endif|else))\s*\Z"
_DIRECTIVE = rf"(?m)^[^\S\n]*{_HASH}[^\S\n]*(\w+)(.*)"
_DEFINITION = rf"\s*{_HASH}\s*define\s+([\w$]+)(\([^)]*\))?"


class Include(NamedTuple):
    """An `#include` or `__has_include` that spells out its file."""

    name: str
    quoted: bool
    keyword: str
    start: int
    end: int
    """From the keyword to the end of the name, in the text as it was given."""
    gap: str
    """What stands between them."""


class Directives(NamedTuple):
    includes: list[Include]
    by_macro: frozenset[str]
    """The keywords of the includes that a macro names."""
    probes_by_macro: bool = False
    """Whether one of those is a `__has_include`, for which a file that is left out is no error."""


def find(text: str) -> Directives:
    spliced = _splice(text)
    # Includes mostly stand at the top, and what follows the last one need not be read.
    last = max(_last(spliced, "include"), _last(spliced, "import"))
    if last < 0:
        return Directives([], frozenset())
    includes, by_macro = [], set()
    for match in re.finditer(_TOKEN, spliced):
        if match.start() > last:
            break
        if match.lastgroup is None:
            continue
        before = spliced[spliced.rfind("\n", 0, match.start()) + 1 : match.start()].strip()
        if match["alias"]:
            line = _line_before(spliced, match.start())
            if re.match(rf"\s*{_HASH}", line) and not re.search(_MENTION, line):
                by_macro.add("__has_include")
            continue
        group = "keyword" if match["keyword"] else "probe"
        if group == "keyword" and before and not before.endswith("*/"):
            continue
        operand = match["operand"]
        if operand and not (group == "probe" and _takes_parameter(spliced, match)):
            name, quoted = operand[1:-1], operand[0] == '"'
            span = match.start(group), match.end()
            gap = spliced[match.end(group) : match.start("operand")]
            includes.append(Include(name, quoted, match[group], *span, gap))
        elif not before.endswith("define"):
            by_macro.add(match[group])
    if includes and len(spliced) < len(text):
        includes = _before_splicing(text, includes)
    return Directives(includes, frozenset(by_macro), not by_macro.isdisjoint(PROBES))


def redirect(text: str, includes: list[Include], paths: list[str]) -> str:
    """The text with each include naming the given path, and every line where it was."""
    pieces, position = [], 0
    for include, path in zip(includes, paths, strict=True):
        keyword = include.keyword.removesuffix("_next")
        # A comment here may end one that a skipped `#warning /*` began, so the gap stays.
        breaks = "\\\n" * (text.count("\n", include.start, include.end) - include.gap.count("\n"))
        pieces += [text[position : include.start], f'{keyword}{include.gap}{breaks}"{path}"']
        position = include.end
    return "".join([*pieces, text[position:]])


def code(text: str) -> str:
    """The text without its comments and the includes that spell out their file."""

    def kept(match: re.Match[str]) -> str:
        if match.lastgroup is None:
            return " " if match[0][0] == "/" else match[0]
        if match["operand"] and not (match["probe"] and _takes_parameter(match.string, match)):
            return " "
        return re.sub(_COMMENT, " ", match[0])

    return re.sub(_TOKEN, kept, _splice(text))


def clock_macro(*texts: str) -> str | None:
    """The first macro that these use whose value is a time."""
    likely = (code(text) for text in texts if "__DATE" in text or "__TIME" in text)
    match = re.search(r"\b__(?:DATE|TIME|TIMESTAMP)__\b", "\n".join(likely))
    return match[0] if match else None


def lines(text: str) -> list[tuple[str, str]]:
    """The keyword and the rest of each directive that `code` leaves."""
    return re.findall(_DIRECTIVE, code(text))


def every_line(text: str) -> list[tuple[str, str]]:
    """As `lines`, with the includes that spell out their file."""

    def kept(match: re.Match[str]) -> str:
        if match.lastgroup is None:
            return " " if match[0][0] == "/" else match[0]
        operand = match["operand"] or ""
        return re.sub(_COMMENT, " ", match[0].removesuffix(operand)) + operand

    return re.findall(_DIRECTIVE, re.sub(_TOKEN, kept, _splice(text)))


def guard(text: str) -> str | None:
    """The macro of an `#ifndef` that encloses the whole text, and defines it first."""
    # `code` would leave out the includes that spell out their file.
    text = code(re.sub(r"\b(?:include|import)", "other", _splice(text))).strip()
    start = re.match(rf"{_HASH}\s*ifndef\s+(\w+)\s*{_HASH}\s*define\s+\1\b", text)
    if not start or not text.endswith("endif"):
        return None
    depth = 1
    for word, _ in lines(text)[1:]:
        if depth == 0 or (depth == 1 and word.startswith("el")):
            return None
        depth += word.startswith("if") - (word == "endif")
    return start[1]


def depth_at(text: str, include: Include) -> int:
    """How many conditions enclose an include."""
    conditions = re.findall(r"#\s*(if|endif)", code(text[: include.start]))
    return conditions.count("if") - conditions.count("endif")


def differs_from_a_copy(text: str) -> bool:
    """Whether including it twice may not be the same as including it and then a copy of it.

    Clang does not open a guarded header again. It does skip through a copy, and may then take
    the `/*` in a message or a name for the start of a comment.
    """
    spliced = _splice(text)
    if re.search(rf"pragma{_GAP}once|{_HASH}{_GAP}import", spliced):
        return True
    unclosed = re.search(r"(?:\b(?:warning|error|mark)\b.*|<\S*)/\*(?!.*\*/)", spliced)
    return bool(unclosed and guard(text))


def opens_comment_if_skipped(text: str, include: Include) -> bool:
    """In a skipped block Clang reads `<a/*b.h>` as ordinary tokens."""
    if include.quoted or "/*" not in include.name:
        return False
    # Blocks are not counted, since a skipped `#error /*` may hide an `#endif`.
    before = (word for word, _ in lines(text[: include.start]))
    return any(word.startswith("if") for word in before) and "endif" in _splice(text[include.end :])


def directive_lines(text: str) -> str:
    """The `code` of the directives alone, since no other token can become an include's name."""
    spliced = _splice(text)
    start = _HASH if "%:" in spliced else "#"
    # Looking only at what follows a `#` is far faster than reading all of the text.
    found = re.findall(rf"{start}(?>(?:[^\n/]+|{_COMMENT}|/)*)", spliced)
    quick = "\n".join(found)
    if quick.count("\n") < len(found):
        return code(quick)
    # What seemed to be a comment of several lines may have been none, and have hidden directives.
    return "\n".join([code(quick), *re.findall(rf"{start}.*", code(spliced))])


def uses_file_name(texts: Iterable[str]) -> bool:
    """Whether a file's name could reach the code."""
    macros = r"\b(?:__(?:BASE_)?FILE(?:_NAME)?__|__builtin_FILE)\b"
    return any("FILE" in _splice(text) and re.search(macros, code(text)) for text in texts)


def enclosing_macro(text: str, include: Include) -> str | None:
    """The macro in whose definition a `__has_include` stands."""
    if include.keyword not in PROBES:
        return None
    before = _splice(text[: include.start])
    definition = re.match(_DEFINITION, _line_before(before, len(before)))
    return definition[1] if definition else None


def _last(text: str, word: str) -> int:
    """Where a word last stands, other than in a longer one such as "important"."""
    start = text.rfind(word)
    while start >= 0 and text[start + len(word) : start + len(word) + 1].isalpha():
        start = text.rfind(word, 0, start)
    return start


def _takes_parameter(spliced: str, probe: re.Match[str]) -> bool:
    """Whether the name is not the one that is written: `#define HAS(x) __has_include(<x.h>)`."""
    if probe["operand"][0] != "<":
        return False
    definition = re.match(_DEFINITION, _line_before(spliced, probe.start()))
    if not definition or not definition[2]:
        return False
    parameters = {"__VA_ARGS__", *re.findall(r"[\w$]+", definition[2])}
    return not parameters.isdisjoint(re.findall(r"[\w$]+", probe["operand"]))


def _line_before(spliced: str, position: int) -> str:
    """A line up to a position in it, without comments. One of those may hold a line break."""
    line = spliced[spliced.rfind("\n", 0, position) + 1 : position]
    if "*/" not in line:
        return line

    def kept(match: re.Match[str]) -> str:
        return (
            re.sub(_COMMENT, " ", match[0]) if match.lastgroup or match[0][0] == "/" else match[0]
        )

    return re.sub(_TOKEN, kept, spliced[:position]).rpartition("\n")[2]


def _splice(text: str) -> str:
    """Join continued lines, and replace trigraphs."""
    # One character is found far faster than two, in a text or at the start of a pattern.
    if "?" in text and re.search(r"\?\?", text):
        return re.sub(_SPLICE_OR_TRIGRAPH, lambda match: _TRIGRAPHS.get(match[1], ""), text)
    return re.sub(_SPLICE, "", text) if "\\" in text else text


def _before_splicing(text: str, includes: list[Include]) -> list[Include]:
    """The includes with their places in the text as it was given."""
    cuts: list[int] = []
    removed = [0]
    for match in re.finditer(_SPLICE_OR_TRIGRAPH if "??" in text else _SPLICE, text):
        if match.start() - removed[-1] > includes[-1].end:
            break
        cuts.append(match.start() - removed[-1])
        removed.append(removed[-1] + len(match[0]) - bool(match.lastindex))
    return [
        include._replace(
            start=include.start + removed[bisect_right(cuts, include.start)],
            end=include.end + removed[bisect_left(cuts, include.end)],
        )
        for include in includes
    ]
