"""`clfarm.enable()`: the hook and the dispatcher in one process, with no socket between them."""

import logging
import os
from collections.abc import Sequence

from clfarm import settings
from clfarm.errors import NotPrebuiltError
from clfarm.intercept.dispatcher import Conversation, Dispatcher
from clfarm.intercept.hook.program_build import install
from clfarm.intercept.hook.wire import SOCKET_VARIABLE, Channel
from clfarm.intercept.stats import internal_error


def enable() -> None:
    """From now on, serve every `pyopencl.Program.build` of this process from prebuilt binaries.

    A miss builds as it always did. Calling this again, or under `clfarm run`, changes nothing.
    """
    if os.path.exists(os.environ.get(SOCKET_VARIABLE, "")):
        install()
    else:
        dispatcher = Dispatcher()
        install(lambda: _DirectChannel(dispatcher))


class _DirectChannel(Channel):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._conversation: Conversation | None = None

    def ask(self, fields: Sequence[bytes]) -> list[bytes]:
        try:
            if self._conversation is None:
                self._conversation = self._dispatcher.converse(0, list(fields))
                return next(self._conversation)
            return self._conversation.send(list(fields))
        except StopIteration as end:
            return end.value or [b""]
        except Exception as error:
            if settings.enabled("require_prebuilt"):
                raise NotPrebuiltError(internal_error(error)) from error
            logging.getLogger("clfarm").warning("%s", internal_error(error))
            return [b""]

    def close(self) -> None:
        if self._conversation is not None:
            self._conversation.close()
