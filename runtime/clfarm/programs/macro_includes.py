"""The names that a macro could give an include.

They are every file in the `-I` folders and in the folders that defines name, and any other file
whose name the source or the options spell. Hidden files are never among them.
"""

import itertools
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from clfarm.errors import InputError
from clfarm.programs import directives, limits, options
from clfarm.programs.pasted_names import is_visible
from clfarm.programs.paths import ALIAS, is_rooted, slashed
from clfarm.programs.portable_layout import is_plain_name

SOURCE_SUFFIXES = (".cl", ".h", ".clh", ".hpp", ".inc", ".c")
_MOST_EXPANSIONS = 256


def files_under(folder: str) -> Iterator[str]:
    seen: set[str] = set()
    entries = 0
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else sorted(filter(is_visible, folders))
        seen.add(real)
        entries += 1 + len(files)
        if entries > limits.FILES:
            raise InputError(
                f"a macro names an include, and {folder} holds over {limits.FILES:,} files",
                "name a folder that holds only headers",
            )
        inside = slashed(os.path.relpath(parent, folder))
        yield from (posixpath.normpath(f"{inside}/{name}") for name in filter(is_visible, files))


def map_absolute_folders(arguments: Sequence[str]) -> tuple[tuple[str, ...], dict[str, str]]:
    """Give each absolute folder in a define a fixed name; return the names with their folders."""
    mapped, folders = [], dict[str, str]()
    for argument in arguments:
        define = options.as_define(argument)
        path = options.unquote(define.value) if define else ""
        if define and is_rooted(path) and slashed(path).strip("/") and os.path.isdir(path):
            name = f"{ALIAS}{len(folders)}"
            folders[name] = path
            argument = f"-D{define.name}{define.parameters}={define.value.replace(path, name)}"
        mapped.append(argument)
    return tuple(mapped), folders


class Spellings:
    """What the options and the texts added so far could make a macro say."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._words: set[str] = set()
        self._values: dict[str, set[str]] = defaultdict(set)
        self.tokens: set[str] = set()
        self.absolute: dict[str, str] = {}
        """The macros whose value is the absolute path of a header."""
        self.defined: list[str] = []
        """The values of the defines in the options."""
        for define in filter(None, map(options.as_define, arguments)):
            self.defined.append(options.unquote(define.value))
            self.add(f"#define {define.name}{define.parameters} {define.value}\n")

    def add(self, text: str) -> None:
        code = directives.directive_lines(text)
        self.tokens.update(re.findall(r"\w+", code))
        for name, value in re.findall(r"""define[ \t]+(\w+)[ \t]+(\S[^\n]*)""", code):
            value = value.strip()
            if value[0] + value[-1] in ('""', "<>"):
                value = value[1:-1]
            if is_rooted(value) and value.endswith(SOURCE_SUFFIXES):
                self.absolute.setdefault(name, value)
            if len(value) < 256 and "(" not in value:
                self._values[name].add(value)
                self._words.add(value)
        self._words.update(re.findall(r'"([^"\n]{1,255})"', code))
        for word in set(code.split()):
            if "." in word or "/" in word:
                self._words.update(re.findall(r"[\w./+-]*[./][\w./+-]*[A-Za-z_]\w*", word[:512]))
                # A macro's argument may hold any other character too, as in `HAS(<v~2.h>)`.
                self._words.update(
                    re.findall(r"[(<,]([^()<>,]*\.[A-Za-z]\w*)(?=[)>,])", word[:512])
                )

    def names(self) -> set[str]:
        return set(filter(None, map(usable_name, self._as_spelled())))

    def indirect_names(self) -> list[str]:
        """The names, as they are spelled, that enter a folder and leave it again with `..`."""
        if not any(".." in word for word in self._words):
            return []
        climbing = (name for name in self._as_spelled() if re.search(r"[^./]/\.\./", name))
        return sorted(filter(usable_name, climbing))

    def _as_spelled(self) -> set[str]:
        names = set(self._words)
        for word in self._words:
            if "." in word or "/" in word:
                # `DIR/v.h` and `KIND.h` spell a name once their macros are replaced.
                parts = re.split(r"(\w+)", word)
                choices = [[part, *sorted(self._values.get(part, ()))] for part in parts]
                spelled = itertools.islice(itertools.product(*choices), _MOST_EXPANSIONS)
                names.update(map("".join, spelled))
        return names


def usable_name(spelled: str) -> str | None:
    name = posixpath.normpath(spelled)
    visible = all(part == ".." or is_visible(part) for part in name.split("/"))
    return name if visible and is_plain_name(name) and not is_rooted(name) else None


def found_when_laid_out(name: str, *places: Mapping[str, int]) -> int | None:
    """What an indirect name finds among plain names, of which later places hide earlier ones."""
    names = {plain: number for place in places for plain, number in place.items()}
    for climb in re.finditer(r"(?<=[^./])/\.\./", name):
        entered = posixpath.normpath(name[: climb.start()]) + "/"
        if not any(plain.startswith(entered) for plain in names):
            return None
    return names.get(posixpath.normpath(name))


def absolute_include(path: str, where: str) -> InputError:
    return InputError(
        f"{where} includes {path} by absolute path, which would differ between machines",
        "include it by a relative name, and give its folder with -I",
    )
