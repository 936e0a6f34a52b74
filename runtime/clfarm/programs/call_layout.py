"""Writing a call's files under their own names, so that the driver finds what it found before."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from clfarm.programs import directives
from clfarm.programs.call import Call
from clfarm.programs.call_folders import CallFolders
from clfarm.programs.paths import ALIAS, slashed
from clfarm.programs.portable_layout import PADDING, Input, is_plain_path, with_name
from clfarm.programs.reading import scannable
from clfarm.system import host
from clfarm.text import exact_bytes, exact_text


def lay_out_call(call: Call, texts: Mapping[str, str], folder: Path, unnamed: str = "") -> Input:
    """`texts` go by hash. `unnamed` is for `__FILE__` in a text that the driver is handed."""
    options = call.options.encode("latin-1")
    if call.kind == "link":
        parts = (
            lay_out_call(part, texts, folder / str(number), unnamed)
            for number, part in enumerate(call.inputs)
        )
        return Input(b"", options, "link", inputs=tuple(parts))
    top = folder.as_posix() + PADDING
    folders = CallFolders(call, top)
    working = folders.places[0]
    # Drivers cannot be given every name, such as one with a space.
    from_working = host.WORKING_FOLDER + slashed(os.path.relpath(top, working))
    named = top if is_plain_path(top) else from_working
    own = [texts[digest] for digest in call.files]
    names = {number: exact_text(name.encode("latin-1")) for number, name in call.names}
    if unnamed and directives.uses_file_name([*map(scannable, own), call.options]):
        names |= dict.fromkeys([0, *dict(call.headers).values()], unnamed)
    root = "clfarm-missing" if call.root is None else folders.alias(call.root)
    root = f"{named if host.WORKING_FOLDER else top}/{root}"
    own = [_under_root(text, call, root) for text in own]
    data = [exact_bytes(with_name(text, names.get(at, ""))) for at, text in enumerate(own)]
    folders.write(data)

    def path(alias: re.Match[bytes]) -> bytes:
        return (f"{named}/" * len(alias[1]) + folders.alias(int(alias[2]))).encode()

    options = re.sub(rf"(/?){ALIAS}(\d{{1,9}})".encode(), path, options)
    if re.search(rf"(?<!/){ALIAS}", call.options):
        # A macro that is turned into a string must stay one word, so it is found by a search.
        options = f"-I{named} ".encode() + options
    headers = tuple((name.encode("latin-1"), data[number]) for name, number in call.headers)
    return Input(data[0], options, call.kind, working, headers)


def _under_root(text: str, call: Call, root: str) -> str:
    """The text with its absolute paths leading into the snapshot."""
    absolute = [one for one in directives.find(scannable(text)).includes if one.name[:1] == "/"]
    text = directives.redirect(text, absolute, [root + include.name for include in absolute])
    for macro in call.absolute_macros:
        text = re.sub(rf"""(define[ \t]+{macro}[ \t]+["<]?)(?=/[\w.])""", rf"\1{root}", text)
    return text
