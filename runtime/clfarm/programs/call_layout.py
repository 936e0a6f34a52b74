"""Writing a call's files under their own names, so that the driver finds what it found before."""

import errno
import os
import re
from collections.abc import Mapping
from pathlib import Path

from clfarm.errors import DamagedError
from clfarm.programs import directives
from clfarm.programs.call import ALIAS, Call
from clfarm.programs.reading import scannable
from clfarm.programs.snapshot import PADDING, Input, is_plain_path, with_name
from clfarm.text import exact_bytes


def lay_out_call(call: Call, texts: Mapping[str, str], folder: Path, unnamed: str = "") -> Input:
    """`texts` go by hash. `unnamed` is for `__FILE__` in a text that the driver is handed."""
    options = call.options.encode("latin-1")
    if call.kind == "link":
        parts = (
            lay_out_call(part, texts, folder / str(number), unnamed)
            for number, part in enumerate(call.inputs)
        )
        return Input(b"", options, "link", inputs=tuple(parts))
    top = f"{folder}{PADDING}"
    places = _places(call, top)
    working = places[0]
    # Drivers cannot be given every name, such as one with a space.
    named = top if is_plain_path(top) else f"/proc/self/cwd/{os.path.relpath(top, working)}"
    own = [texts[digest] for digest in call.files]
    names = {number: os.fsdecode(name.encode("latin-1")) for number, name in call.names}
    if unnamed and directives.uses_file_name([*map(scannable, own), call.options]):
        names |= dict.fromkeys([0, *dict(call.headers).values()], unnamed)
    root = f"{named}/clfarm-missing" if call.root is None else f"{named}/{ALIAS}{call.root}"
    own = [_under_root(text, call, root) for text in own]
    data = [exact_bytes(with_name(text, names.get(at, ""))) for at, text in enumerate(own)]
    try:
        _write(call, top, places, data)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENAMETOOLONG):
            raise
        cause = f"the program's files cannot have the names that it gives: {error.strerror}"
        raise DamagedError(cause, "record it again") from error
    options = options.replace(f"/{ALIAS}".encode(), f"{named}/{ALIAS}".encode())
    if re.search(rf"(?<!/){ALIAS}", call.options):
        # A macro that is turned into a string must stay one word, so it is found by a search.
        options = f"-I{named} ".encode() + options
    headers = tuple((name.encode("latin-1"), data[number]) for name, number in call.headers)
    return Input(data[0], options, call.kind, working, headers)


def _places(call: Call, top: str) -> list[str]:
    """Where each directory lies. No link can stand for `..`, so that is the real parent."""
    places = []
    for number in range(len(call.directories)):
        chain = [number]
        while (parent := call.directories[chain[0]].folders.get("..")) is not None:
            if parent in chain:
                raise DamagedError("a folder of the program is its own parent", "record it again")
            chain.insert(0, parent)
        places.append(os.path.join(top, *(f"{ALIAS}{link}" for link in chain)))
    return places


def _write(call: Call, top: str, places: list[str], data: list[bytes]) -> None:
    for number, place in enumerate(places):
        os.makedirs(place, exist_ok=True)
        if place != (alias := f"{top}/{ALIAS}{number}"):
            os.symlink(place, alias)
    written: dict[int, bytes] = {}
    for directory, place in zip(call.directories, places, strict=True):
        start = os.fsencode(place) + b"/"
        for name, number in directory.folders.items():
            if name != "..":
                os.symlink(os.fsencode(places[number]), start + name.encode("latin-1"))
        for name, number in directory.files.items():
            path = start + name.encode("latin-1")
            if number in written:
                os.link(written[number], path)
            else:
                with open(written.setdefault(number, path), "xb") as file:
                    file.write(data[number])


def _under_root(text: str, call: Call, root: str) -> str:
    """The text with its absolute paths leading into the snapshot."""
    absolute = [one for one in directives.find(scannable(text)).includes if one.name[:1] == "/"]
    text = directives.redirect(text, absolute, [root + include.name for include in absolute])
    for macro in call.absolute_macros:
        text = re.sub(rf"""(define[ \t]+{macro}[ \t]+["<]?)(?=/[\w.])""", rf"\1{root}", text)
    return text
