"""Random include trees, whose kernel tells which headers were read, in what order and how often.

Every file is included inside the kernel's body, and mixes numbers of its own into a hash.
"""

import os
import posixpath
from pathlib import Path
from random import Random
from typing import NamedTuple

NAMES = ("a.h", "b.h", "c.h", "sub/a.h", "sub/d.h")
ODD_NAMES = ("odd/*e.h", "it's.h", "f~.h")
FOLDERS = ("one", "two", "base")
# Each could make a scanner see a comment or a literal where Clang sees none, or the reverse.
NOISE = (
    '/* #include "a.h" */',
    '/*\n#include "absent.h"\n*/',
    '// \\\n#include "absent.h"',
    "// see #1, and kernels/*.cl",
    "/* it's # */ // \"",
    "/\\\n* ' *\\\n/",
    "/*/ ' */",
    "#pragma mark helpers from util/*.h",
    "# /**/ pragma /**/ mark it's in util/*",
    "%:pragma mark util/*",
    "#pragma unknown it's /*",
    "#pragma unknown /*\n#include <absent.h>\n*/",
    "#warning see kernels/*.cl",
    "??=warning see kernels/*.cl",
    "#/**/warning it's in /*",
    "#if 0\nit's /*\n#endif",
    '#if 0\n"open /*\n#endif',
    "#if 0\n#error see /*\n#endif\n*/\n#endif",
    'h += sizeof "/*";',
    'h += sizeof "\\"/*";',
    'h += sizeof "??/"/*";',
    "h += '\"'; /* \"\n#include <absent.h>\n*/",
    "h = h ??' 1; h += sizeof \"'/*\";",
    '#undef TEXT\n#define TEXT "#/*"',
    "#if defined(__has_include) && defined __has_include_next\n#endif",
    "#ifndef __has_include\n#define __has_include(x) 0\n#endif",
)
ONCE = ("#pragma once",) * 4 + ("# pragma /**/ once", "%:pragma on\\\nce", '_Pragma("once")')


class Tree(NamedTuple):
    """Every path is relative to the tree's folder, which is the working folder."""

    source: str
    folders: list[str]
    defines: list[str]
    """Whole options, such as `-DNAME=<a.h>`, with no quote or space in them."""
    headers: list[str]
    """The regular files, which leaves out links."""

    @property
    def options(self) -> list[str]:
        return [*(f"-I{folder}" for folder in self.folders), *self.defines]


def random_tree(rng: Random, folder: Path) -> Tree:
    """Write a tree into a folder. Most compile; kernel `k` then writes four ints."""
    return _Writer(rng, folder).write()


class _Writer:
    def __init__(self, rng: Random, root: Path) -> None:
        self.rng, self.root = rng, root
        self.defines: list[str] = []
        self.shared: list[str] = []
        """Macros that the source defines for any file to use."""
        self.count = 0
        # A tree has only some features, so that one of them does not hide a fault in another.
        self.macros, self.aliases, self.links = (self.chance(p) for p in (0.3, 0.2, 0.35))
        self.nexts, self.disguises, self.noise = (self.chance(0.5) for _ in range(3))
        self.names = [*NAMES, *(name for name in ODD_NAMES if self.chance(0.15))]

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def number(self) -> int:
        self.count += 1
        return self.count

    def write(self) -> Tree:
        rng = self.rng
        source = "src/k.cl" if self.chance(0.25) else "k.cl"
        # The last folder has every name, so that most includes find something.
        headers = [
            posixpath.normpath(f"{folder}/{name}")
            for folder in (".", "src", *FOLDERS)
            for name in self.names
            if folder == "base" or self.chance(0.3)
        ]
        for folder in (".", "src", *FOLDERS):
            (self.root / folder / "sub").mkdir(parents=True, exist_ok=True)
        for path in headers:
            self.save(path, self.header(path))
        folders = [*rng.sample(FOLDERS[:2], rng.randint(0, 2)), "base"]
        if self.chance(0.25):
            extra = rng.choice([".", "src", "one/sub", "./two/", "base/sub/..", "absent"])
            folders.insert(rng.randrange(len(folders)), extra)
        if self.links:
            self.link(headers, folders)
        body = [self.item("") for _ in range(rng.randint(2, 5))]
        lines = [
            *self.shared,
            "kernel void k(global int *o) {",
            "unsigned h = 1, files = 0, sum = 0, probes = 0;",
            *body,
            "o[0] = h >> 1; o[1] = files; o[2] = sum; o[3] = probes >> 1;",
            "}",
        ]
        self.save(source, "\n".join(lines))
        return Tree(source, folders, self.defines, headers)

    def save(self, path: str, text: str) -> None:
        text += "\n" * self.chance(0.9)
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(
            text.replace("\n", "\r\n" if self.chance(0.15) else "\n").encode()
        )

    def link(self, headers: list[str], folders: list[str]) -> None:
        rng = self.rng
        for _ in range(rng.randint(1, 3)):
            link = self.root / rng.choice([".", "src", "one", "two"]) / rng.choice(NAMES)
            if not link.exists():
                link.symlink_to(os.path.relpath(self.root / rng.choice(headers), link.parent))
        if self.chance(0.5):
            (self.root / "linked").symlink_to(rng.choice(["one", "base", "two/sub", "base/sub"]))
            folders.insert(rng.randrange(len(folders)), "linked")

    def header(self, path: str) -> str:
        own, number = max((n for n in self.names if path.endswith(n)), key=len), self.number()
        lines = [f"h = h * 31 + {number}; files++; sum += {number};"]
        lines += [self.item(own) for _ in range(self.rng.choice([0, 1, 1, 2]))]
        body = "\n".join([*lines, f"h = h * 37 + {number};"])
        kind = self.rng.random()
        if kind < 0.3:
            return f"{self.rng.choice(ONCE)}\n{body}"
        # The last kind is read every time, except from within itself.
        again = f"#undef G{number}\n" * (kind > 0.6)
        return f"#ifndef G{number}\n#define G{number}\n{body}\n{again}#endif"

    def item(self, own: str) -> str:
        rng = self.rng
        following = self.nexts and self.chance(0.4 if own else 0.05)
        name = own if following and own and self.chance(0.7) else rng.choice(self.names)
        unsure = following
        if self.chance(0.15):
            name = rng.choice(["../", "./", "sub/../", "../base/", "../two/", "linked/../"]) + name
            unsure = True
        operand = f'"{name}"' if self.chance(0.9 if "*" in name else 0.6) else f"<{name}>"
        suffix = "_next" * following
        keyword = "import" if not following and self.chance(0.02) else f"include{suffix}"
        kind = rng.random()
        if kind < 0.15:
            probe = self.probe(suffix, operand)
            text = f"{probe}\nprobes = probes * 3 + 1;\n#else\nprobes = probes * 3 + 2;\n#endif"
        else:
            text = self.include(keyword, operand)
            if self.chance(0.97 if unsure else 0.1):
                text = f"{self.probe(suffix, operand)}\n{text}\n#endif"
        if kind > 0.88:
            condition = rng.choice(["if 0", "ifdef G1", "ifndef G2", "ifndef __OPENCL_C_VERSION__"])
            text = f"#{condition}\n{text}\n#endif"
        return f"{rng.choice(NOISE)}\n{text}" if self.noise and self.chance(0.4) else text

    def include(self, keyword: str, operand: str) -> str:
        if self.macros and self.chance(0.05 if keyword != "include" else 0.4):
            operand = self.by_macro(operand)
        return self.directive(keyword, operand)

    def probe(self, suffix: str, operand: str) -> str:
        probe = f"__has_include{suffix}"
        if self.aliases and self.chance(0.1 if suffix else 0.5):
            kind = self.rng.random()
            if kind < 0.5:
                probe = self.define("", probe)
            elif is_tokens(operand) and kind < 0.8:
                probe = self.define("(x)", f"{probe}(x)")
            elif is_tokens(operand):
                return self.directive("if", self.define("", f"{probe}({operand})"))
        elif self.macros and self.chance(0.02 if suffix else 0.2):
            operand = self.by_macro(operand)
        return self.directive("if", f"{probe}{self.gap()}({self.gap()}{operand})")

    def by_macro(self, operand: str) -> str:
        if not is_tokens(operand):
            return operand
        if operand[0] == "<" or self.chance(0.6):
            return self.define("", operand)
        quote = self.define("(x)", self.define("(x)", "#x") + "(x)")
        stem = operand[1:-1].removesuffix(".h")
        return f"{quote}({self.define('', stem)}.h)" if self.chance(0.5) else f"{quote}({stem}.h)"

    def define(self, parameters: str, value: str) -> str:
        name = f"M{self.number()}"
        if not set(value) & set("\"' ") and self.chance(0.3):
            self.defines.append(f"-D{name}{parameters}={value}")
        else:
            noise = [self.rng.choice(NOISE)] if self.noise and self.chance(0.3) else []
            self.shared += [line for line in noise if not line.startswith("h ")]
            self.shared.append(self.directive("define", f"{name}{parameters} {value}"))
        return name

    def gap(self) -> str:
        disguised = self.disguises and self.chance(0.3)
        return self.rng.choice([" ", "\t", "/**/", "/* '\n */", "\f"]) if disguised else ""

    def directive(self, keyword: str, rest: str) -> str:
        if not self.disguises or self.chance(0.4):
            return f"#{keyword} {rest}"
        rng = self.rng
        # White space other than spaces and tabs is allowed only before the `#`.
        inside = f"{self.gap()}{keyword} {self.gap()}{rest}".replace("\f", " ")
        line = self.gap() + rng.choice(["#", "#", "%:", "??="]) + inside
        line += rng.choice(["", "", " // it's", " /* \n */"])
        if "~" in line and self.chance(0.5):
            line = line.replace("~", "??-")
        elif "??" not in line:
            cut = rng.randrange(1, len(line))
            # Clang 15 fails at random on a splice just before the `)` of a `__has_include`.
            cut -= line[cut] == ")"
            line = line[:cut] + rng.choice(["\\\n", "\\ \n", "??/\n", "\\\f\n", ""]) + line[cut:]
        return line


def is_tokens(operand: str) -> bool:
    """Whether a name is still itself when it is read as ordinary tokens, as in a macro."""
    return "*" not in operand and "'" not in operand
