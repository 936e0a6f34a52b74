"""Build options: from the ways people write them to one form that every driver accepts."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clfarm.errors import InputError
from clfarm.programs import limits
from clfarm.text import exact_bytes, is_unicode

FORCED = "PYOPENCL_BUILD_OPTIONS"
_DEFINE = r"(?s)-D([A-Za-z_$][\w$]*)(\([\w$,. ]*\))?(?:=(.*))?"
# An allow-list, because compilers have many options that load code or read files.
_FLAG = (
    r"-(?:w|g|O[0-9sz]?|(?:cl|ze|nv)-[A-Za-z0-9-]+(?:=[\w.+-]+| (?:sm_)?\d\w*)?"
    r"|W[a-z0-9#-]+(?:=[a-z0-9-]+)?"
    r"|f(?:no-)?(?:fast-math|unroll-loops|builtin|signed-char|unsigned-char|strict-aliasing"
    r"|vectorize|slp-vectorize|inline|bin-[a-z]+|fp-contract=[a-z]+|error-limit=\d+)"
    r"|m(?:no-)?(?:wavefrontsize64|cumode))"
)
# Drivers split their options at white space, and disagree on quotes and backslashes.
_PASSABLE = r"[\w$=.,:;#(){}\[\]<>+*/%&|^~!?-]+"


class Options:
    def __init__(self, arguments: tuple[str, ...], folders: tuple[str, ...]) -> None:
        self.arguments = arguments
        """Flags, then `-DNAME=VALUE` and `-UNAME`, each in the order given."""
        self.folders = folders
        """The `-I` folders."""


class Define(NamedTuple):
    name: str
    parameters: str
    value: str


def parse(options: str | Sequence[str] | None) -> Options:
    words = iter(split(options))
    flags: list[str] = []
    macros: list[str] = []
    folders: list[str] = []
    for word in words:
        if word in ("-D", "-U", "-I"):
            if not (operand := next(words, "")):
                raise InputError(f"option {word} has no value", f"write one after {word}")
            word += operand
        if word.startswith("-I"):
            folders.append(unquote(word[2:]))
        elif word.startswith(("-D", "-U")):
            macros.append(f"{word}=1" if word[1] == "D" and "=" not in word else word)
        elif word.isdecimal() and flags:
            flags[-1] += f" {word}"
        else:
            flags.append(word)
    return Options((*flags, *macros), tuple(folders))


def split(options: str | Sequence[str] | None) -> list[str]:
    """One item per argument.

    Text is split as a shell would, but a backslash before anything but a quote is kept. In a
    list each item is one argument, unless it plainly holds several: `"-D A=1 -D B=2"`.
    """
    if isinstance(options, str):
        return list(_split_text(options)) if '"' in options or "'" in options else options.split()
    words: list[str] = []
    for given in options or ():
        item = os.fsdecode(given) if isinstance(given, bytes) else str(given)
        is_word, is_operand = item.split() == [item], words and words[-1] in ("-D", "-U", "-I")
        if is_word or (is_operand and not re.search(r"\s-(?:[DUI]\s|cl-)", item)):
            words.append(item)
        elif re.search(r"^\s|\s-(?:[DUIW]|cl-|(?:[wg]|O\d)\b)", item):
            words.extend(_split_text(item))
        elif item:
            words.append(re.sub(r"^(-[DUI])\s+", r"\1", item.rstrip()))
    return words


def _split_text(text: str) -> Iterator[str]:
    quoted = r""""((?:\\"|[^"])*)"|'([^']*)'"""

    def plain(match: re.Match[str]) -> str:
        return match[3] or match[2] or (match[1] or "").replace('\\"', '"')

    for word in re.finditer(rf"""(?:\\["']|{quoted}|[^\s"'])+|(["'])""", text):
        if word[3]:
            raise InputError(f"the options {text!r} have an unclosed {word[3]}", "close it")
        yield re.sub(rf"""{quoted}|\\(["'])""", plain, word[0])


def forced() -> list[str]:
    """PyOpenCL appends these to every build, so in an application they are options too."""
    return os.environ.get(FORCED, "").split()


def unquote(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] == '"' else word


def as_define(argument: str) -> Define | None:
    match = re.fullmatch(_DEFINE, argument)
    return match and Define(match[1], match[2] or "", "1" if match[3] is None else match[3])


def is_flag(word: str) -> bool:
    """Whether it is an option that takes no path, and that a worker may hand to its compiler."""
    return bool(re.fullmatch(_FLAG, word))


def redefines_strictly(arguments: Sequence[str]) -> bool:
    """Whether a macro gets two values while warnings are errors."""
    if not any("-Werror" in argument for argument in arguments):
        return False
    defines = set(filter(None, map(as_define, arguments)))
    return len(defines) > len({define.name for define in defines})


def check_size(arguments: Sequence[str]) -> None:
    if sum(map(len, arguments)) > limits.OPTION_BYTES:
        raise InputError(
            f"the options are over the limit of {limits.OPTION_BYTES // 1024} KiB",
            "move long defines into a header",
        )


def check(arguments: Sequence[str]) -> None:
    """Refuse what a worker must not hand to its compiler."""
    check_size(arguments)
    for argument in arguments:
        if not is_unicode(argument) or not {"\0", "\n", "\r"}.isdisjoint(argument):
            raise InputError(
                f"option {argument!r} holds a line break, a NUL or a byte that is not text",
                "move it into a header",
            )
        if argument.startswith(("-D", "-U")):
            if not as_define(argument) and not re.fullmatch(r"-U[\w$]+", argument):
                raise InputError(f"{argument!r} does not name a macro", "write -D NAME=VALUE")
        # A driver splits one item of several flags, so each must be allowed.
        elif not all(map(is_flag, re.split(" (?=-)", argument))):
            raise refused(argument)


def refused(argument: str) -> InputError:
    return InputError(
        f"option {argument!r} is not one that the farm passes to a compiler",
        "use -D, -U, -I, -w, -W..., -O..., -g and -cl-... options",
    )


def for_driver(arguments: Sequence[str]) -> tuple[list[str], str]:
    """The arguments to pass, and lines to put before the source for those that cannot be.

    Only those move: a `#define` comes after the driver's own headers and a `-D` before them,
    which can change the result. PoCL 3.1 rejects `-U`, so that always moves.
    """
    passed: list[str] = []
    macros: dict[str, list[str]] = {}
    for argument in arguments:
        if define := as_define(argument):
            macros.setdefault(define.name, []).append(argument)
        elif argument.startswith("-U"):
            macros[argument[2:]] = [argument]
        else:
            passed.append(argument)
    prelude = ""
    for name, given in macros.items():
        defines = [argument for argument in given if argument.startswith("-D")]
        if defines and all(re.fullmatch(_PASSABLE, argument, re.ASCII) for argument in defines):
            passed += defines
            continue
        prelude += f"#undef {name}\n"
        for define in filter(None, map(as_define, defines)):
            # The empty line ends a value whose last character is a backslash.
            prelude += f"#define {name}{define.parameters} {define.value}\n\n"
    return passed, prelude


def for_loading(arguments: Sequence[str]) -> bytes:
    """What a binary is loaded with, where no application gives options of its own."""
    return exact_bytes(" ".join(for_driver(arguments)[0]))
