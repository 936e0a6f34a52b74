"""Where a driver that is handed a source itself could read it otherwise than the farm does.

These answers need only the program. What depends on the files around it is in `portability.py`.
"""

import re

from clfarm.programs import directives, options
from clfarm.programs.portable_layout import source_is_a_header
from clfarm.programs.snapshot import Snapshot
from clfarm.text import is_unicode

SYSTEM_FOLDERS = ("/usr/include", "/usr/local/include")
COMPILER_HEADER = r"(?:std\w+|float|limits|iso646|inttypes|tgmath|opencl-c[\w-]*|clc/.*)\.h"


def obstacle(snapshot: Snapshot) -> str | None:
    """Why a portable program is not what a driver makes of the same source and options."""
    program = snapshot.program
    if program.names:
        return "it uses __FILE__"
    if options.for_driver(program.options)[1]:
        return "drivers read one of its options in different ways"
    for index, (file, text) in enumerate(zip(program.files, snapshot.texts, strict=True)):
        includes = directives.find(text).includes if file.includes else ()
        for include, number in zip(includes, file.includes, strict=True):
            name = include.name
            if include.keyword.endswith("_next") or name_obstacle(name):
                return f"it depends on the driver which file {name} is"
            if re.search(r"\\[ \t\f\v]|\?\?|/\*", text[include.start : include.end]):
                return f"the compiler may warn of how {name} is included"
            if number is None and not index and _is_certain(include, text):
                return f"{name} can only be one of the driver's own headers"
    return layout_obstacle(snapshot)


def layout_obstacle(snapshot: Snapshot) -> str | None:
    """The farm compiles some sources as a header, which a program can tell."""
    prelude = options.for_driver(snapshot.program.options)[1]
    if prelude or snapshot.program.widened or source_is_a_header(snapshot):
        if any("-Werror" in argument for argument in snapshot.program.options):
            return "it uses -Werror, and the farm's warnings could differ"
        if any("__INCLUDE_LEVEL__" in text for text in snapshot.texts):
            return "__INCLUDE_LEVEL__ would have another value than on the farm"
    return None


def name_obstacle(name: str) -> str | None:
    plain = "\\" not in name and is_unicode(name)
    return None if plain else f"it depends on the driver which file {name} is"


def clock_obstacle(*texts: str) -> str | None:
    macro = directives.clock_macro(*texts)
    return macro and f"it uses {macro}, which would keep the value that it had on the farm"


def system_probe(name: str) -> str:
    return f"it asks whether this machine has the system header {name}"


def _is_certain(include: directives.Include, text: str) -> bool:
    """Whether it includes a compiler's own header, under no condition."""
    if include.keyword != "include" or not re.fullmatch(COMPILER_HEADER, include.name):
        return False
    return not directives.depth_at(text, include)
