"""An application's option string, which reaches the driver as it is.

Drivers split it in different ways, and so do versions of one driver. So nothing here decides what
it means: each question is answered for every way of splitting it at once.
"""

import contextlib
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from clfarm.errors import InputError
from clfarm.programs import limits, options
from clfarm.programs.call import Call
from clfarm.programs.paths import ALIAS, DRIVE, is_rooted, slashed
from clfarm.system import host

FOLDER_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter")
FILE_FLAGS = ("-include", "-imacros")
_LINK_FLAGS = ("-create-library", "-enable-link-options")
_PATH_FLAGS = (*FOLDER_FLAGS, *FILE_FLAGS)
_WITH_OPERAND = (*_PATH_FLAGS, "-D", "-U")
# A path that every driver reads alike.
_PLAIN_PATH = rf"{host.ROOT}[\w./+@~=,:-]*\w/*"
_ABSOLUTE = (
    rf"""(?<![^ \n])(?P<lead>(?P<whole>["'])?(?P<flag>{"|".join(_PATH_FLAGS)})\s*(?P<part>["'])?)"""
    rf"""(?=(?P<root>{host.ROOT}))"""
    rf"""(?:(?P<path>{_PLAIN_PATH})(?=(?(whole)["']|(?(part)["']|))(?:\s|$))|(?:\w:)?)"""
)
_QUOTED_FOLDER = rf"""(?<![^ \n])(?P<bare>-I\s*)"(?P<quoted>{host.ROOT}[^"\\]*)"(?!\S)"""
_NATIVE_PATH = rf"(?:{host.ROOT}|{DRIVE})[\w./\\+@~=,:-]*\w/*" if host.HAS_DRIVES else _PLAIN_PATH
_ABSOLUTE_DEFINE = rf"""(-D\s*["']?(\w+)=[\\"'<]*)({_NATIVE_PATH})(?=[\\"'>]*(?:\s|$))"""
# A backslash before a quote or a space may be an escape, so a path that has one is left as it is.
_PATH_OPTION = (
    rf"""(?:(?:{"|".join(_PATH_FLAGS)})\s*|(?="-I))"""
    r"""(?:"[^"]*[^"\\]"|[^\s"']*[^\s"'\\])(?!\S)"""
)


def with_slashes(text: str) -> str:
    """The options with slashes in their folders, which a driver on Windows reads alike."""
    pattern = rf"""(?P<path>{_PATH_OPTION})|(?:'[^']*'|\\"|"(?:\\"|[^"])*"|\S)+"""
    return re.sub(pattern, lambda match: slashed(match[0]) if match["path"] else match[0], text)


def operands(text: str, flags: Sequence[str]) -> list[str]:
    """Whatever any driver could take as the value of one of these flags."""
    found = (value for words in _readings(text) for value in _operands(words, flags))
    return list(dict.fromkeys(found))


def with_folder_aliases(text: str, alias: Callable[[str], str]) -> str:
    """The options with an alias for each absolute folder, and the quotes that may matter."""

    def replace(match: re.Match[str]) -> str:
        if match["lead"] is None:
            return f"{match['bare']}/{alias(match['quoted'])}"
        path = match["path"] or ""
        if path and match["flag"] in FOLDER_FLAGS:
            return f"{match['lead']}/{alias(path)}"
        return f"{match['lead']}/{alias(match['root'])}{os.path.splitdrive(path)[1]}"

    if ALIAS in text:
        raise InputError(f"its options hold the word {ALIAS}")
    pattern = f"{_QUOTED_FOLDER}|{_ABSOLUTE}" if host.TAKES_QUOTED_FOLDERS else _ABSOLUTE
    text, replaced = re.subn(pattern, replace, text)
    if replaced > sum(ALIAS in value for value in _operands(_readings(text)[-1], _PATH_FLAGS)):
        raise InputError("its options have an -I inside the value of another option")
    return text


def with_define_aliases(text: str, alias: Callable[[str, str], str]) -> str:
    """`alias` gets the macro and the absolute path that it is defined as."""
    return re.sub(_ABSOLUTE_DEFINE, lambda match: match[1] + alias(match[2], match[3]), text)


def refusal(call: Call) -> str | None:
    """Why a worker must not hand this call to its compiler, if it must not."""
    for part in call.walk():
        if len(part.options) > limits.OPTION_BYTES:
            return f"its options are over the limit of {limits.OPTION_BYTES // 1024} KiB"
        for word in _unsafe_words(part.options):
            return str(options.refused(word))
        for name, _ in part.headers:
            # PoCL writes such a header to a file of that name.
            if is_rooted(name) or ".." in slashed(name).split("/"):
                return f"the farm does not accept a header named {name}"
    return None


def _unsafe_words(text: str) -> Iterator[str]:
    for words in _readings(text):
        for word in (re.sub(r"""["'\\]""", "", word) for word in words):
            known = word.startswith(_WITH_OPERAND) or word in _LINK_FLAGS or options.is_flag(word)
            # Clang has many options that begin like these, such as -include-pch.
            if re.match(r"-i[a-z]+-", word) or (re.match(r"@|-[-#A-Za-z]", word) and not known):
                yield word
    # Where quotes count, a word that belongs to no option is an input file.
    words = _readings(text)[-1]
    for before, word in zip(["", *words], words, strict=False):
        if word and before not in _WITH_OPERAND and not re.match(r"-|(?:sm_)?\d+\w?$", word):
            yield word
    for path in operands(text, _PATH_FLAGS):
        if is_rooted(path) and not path.startswith(f"/{ALIAS}"):
            yield path


def _readings(text: str) -> list[list[str]]:
    """Split at white space; then with double quotes; then, if it can be, as a shell would."""
    quoted = re.findall(r'(?:"[^"]*"?|[^\s"])+', text, re.ASCII)
    readings = [re.findall(r"\S+", text, re.ASCII), [word.replace('"', "") for word in quoted]]
    if "'" in text or "\\" in text:
        with contextlib.suppress(ValueError):
            readings.append(shlex.split(text))
    return readings


def _operands(words: Sequence[str], flags: Sequence[str]) -> Iterator[str]:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        for flag in flags:
            if word.startswith(flag):
                yield word.removeprefix(flag) or following
