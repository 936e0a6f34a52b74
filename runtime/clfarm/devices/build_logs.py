"""A compiler's log in the user's own paths, whichever driver wrote it."""

import re
from collections.abc import Sequence

from clfarm.devices import drivers
from clfarm.programs.call import ALIAS
from clfarm.programs.snapshot import Snapshot

# Only from the start of a word: tried at every letter, a log of long words would take minutes.
_PATH = r"""(?<![^\s'"<(:=])[^\s'"<(:=]*"""
# As `programs.snapshot.lay_out` names them.
_FILE = rf"(?:[A-Za-z]:)?{_PATH}clfarm-file-(\d+)\.h"
_FOLDER = rf"(?:[A-Za-z]:)?{_PATH}clfarm-(?:missing|(?:search|scope-\d+)(?:/_)*)/"
# What drivers call the text that they were handed.
_USUAL = (r"(?<![\w/.-])(?:input|program)\.cl", "<source>", "<stdin>")
_UNNAMED = "|".join([*(name for driver in drivers.ALL for name in driver.source_names), *_USUAL])


def for_application(log: str, snapshot: Snapshot) -> str:
    """A label's log, with its files called what they are called on this machine."""
    paths = dict(enumerate(snapshot.paths))
    log = re.sub(_FILE, lambda match: paths.get(int(match[1][:9]), match[0]), log)
    return re.sub(rf"/({ALIAS}\d+)", lambda match: snapshot.aliases.get(match[1], match[0]), log)


def with_user_paths(log: str, paths: Sequence[str]) -> str:
    """A compiler's log, with the snapshot's files called what the user calls them."""

    def path(match: re.Match[str]) -> str:
        number = int(match[1][:9]) if match[1] else 0
        return paths[number] if number < len(paths) else match[0]

    if "clfarm-file-" in log:
        log = re.sub(rf"In file included from (?:{_UNNAMED}|\d|<command line>):\d+:\n", "", log)
    return re.sub(f"{_FILE}|{_UNNAMED}", path, re.sub(_FOLDER, "", log))
