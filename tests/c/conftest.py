from functools import partial

import pytest

from tests.c.client import Application


@pytest.fixture
def start(compiled):
    """Starts the application for a user."""
    return partial(Application, compiled.library_application())
