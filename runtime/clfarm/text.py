"""Text as people save it, and text that is safe to show."""

import codecs
import re
from collections.abc import Sequence

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ESCAPED_BYTES = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def decode(data: bytes | str, *, keep_bytes: bool = False) -> str:
    """The same string for every way of saving the same text.

    The result has no byte order mark, and each of its lines ends with a line feed. A byte that
    is not UTF-8 is read as Latin-1, or with `keep_bytes` as `exact_text` reads it.
    """
    if isinstance(data, str):
        text = data
    else:
        encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
        text = data.decode(encoding or "utf-8", "replace" if encoding else "surrogateescape")
    if not text.isascii():
        try:
            exact_bytes(text) if keep_bytes else text.encode()
        except UnicodeEncodeError:
            text = text.translate(_ESCAPED_BYTES).encode(errors="replace").decode()
        # The second form is a UTF-8 mark that was read in a Windows code page.
        text = text.lstrip("\ufeff").removeprefix("\xef\xbb\xbf")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.removesuffix("\x1a")
    return text if text.endswith("\n") else text + "\n"


def exact_text(data: bytes) -> str:
    """Text that `exact_bytes` turns into the same bytes, whatever they are."""
    return data.decode(errors="surrogateescape")


def exact_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def is_unicode(text: str) -> bool:
    """Whether it holds no byte that was not UTF-8. Encoding tells far sooner than searching."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError:
        return False
    return True


def storable(name: str) -> str:
    """A file's name that JSON can hold: any byte of it that is not UTF-8 is escaped."""
    return name.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Text with its control characters escaped, except tabs and line feeds."""
    return re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    """Like `printable`, for a table cell or a message."""
    if text.isprintable():
        return text
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Sequence[str]) -> str:
    """The first three, and how many more there are."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if names[3:] else "")


def without_secrets(text: str) -> str:
    """Text with the credentials of any URL in it hidden, and any token."""
    text = re.sub(r"clfarm\d+_(?:fetch|read|submit)_\w+", "***", text)
    text = re.sub(r"(?<=://)\S*@", "***@", text)
    return re.sub(r"(?i)(password|signature|token|credential)=[^&\s]+", r"\1=***", text)
