"""The files that a report can become."""

from collections.abc import Callable

from clfarm_farm.reports import junit, markdown, page
from clfarm_farm.reports.report import Report

RENDERERS: dict[str, Callable[[Report], str]] = {
    "html": page.render,
    "xml": junit.render,
    "md": markdown.render,
}
"""By the ending of the file's name."""
