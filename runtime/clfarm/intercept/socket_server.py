"""The private socket behind which `clfarm run` keeps its dispatcher."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from clfarm.intercept.hook import wire
from clfarm.intercept.stats import Stats, internal_error
from clfarm.system import host

if TYPE_CHECKING:
    from clfarm.intercept.dispatcher import Dispatcher
    from clfarm.intercept.recorder import Recorder

_KEEP_ALIVE_SECONDS = 2.0
# Each build that is under way holds a connection, and an MPI job starts many at once.
_OPEN_FILES = 65536


class SocketServer:
    """It listens from the start, so an application can be on its way before `start` is called."""

    def __init__(self, stats: Stats, recorder: Recorder | None, *, fetches: bool = False) -> None:
        """`fetches` says that a lookup may ask a server, and wait for it."""
        self._stats, self._recorder, self._fetches = stats, recorder, fetches
        self._listener, self.path = wire.transport.listen()
        self._acceptor = threading.Thread(target=self._listen, daemon=True)
        self._open: dict[socket.socket, threading.Thread] = {}
        self._dispatcher: Dispatcher | None = None
        self._closing = False

    def start(self) -> None:
        """Call this once the command has started, so that it keeps its own limit on open files."""
        host.allow_open_files(_OPEN_FILES)
        self._acceptor.start()

    def close(self) -> None:
        """Processes that outlive the command build from source from here on."""
        self._closing = True
        with contextlib.suppress(OSError):
            os.unlink(self.path)
            os.rmdir(os.path.dirname(self.path))
        with contextlib.suppress(OSError):
            wire.transport.interrupt(self._listener)
        if self._acceptor.is_alive():
            self._acceptor.join()
        self._listener.close()
        if self._fetches:
            from clfarm.binaries.fetch.named_remotes import finish

            finish()
        for connection, thread in self._open.copy().items():
            with contextlib.suppress(OSError):
                wire.transport.interrupt(connection)
            thread.join()
        if self._dispatcher:
            self._dispatcher.finish()

    def _listen(self) -> None:
        # However this ends, closing the listener keeps applications from waiting on it.
        with self._listener:
            try:
                self._accept()
            except OSError as error:
                if not self._closing:
                    self._stats.faults.append(f"later builds were not served: {error.strerror}")

    def _accept(self) -> None:
        # Loaded here, while the application is loading its driver.
        from clfarm.intercept.dispatcher import Dispatcher

        dispatcher = self._dispatcher = Dispatcher(self._stats, self._recorder)
        while True:
            connection, _ = self._listener.accept()
            thread = threading.Thread(
                target=self._handle, args=(dispatcher, connection), daemon=True
            )
            self._open[connection] = thread
            thread.start()

    @contextlib.contextmanager
    def _keeping_alive(self, connection: socket.socket, kind: bytes) -> Iterator[None]:
        """An application gives up on a `clfarm run` that is silent, but a wait can take an hour."""
        if not self._fetches or kind not in (b"hook", b"layer"):
            yield
            return
        answered = threading.Event()

        def keep_alive() -> None:
            with contextlib.suppress(OSError):
                while not answered.wait(_KEEP_ALIVE_SECONDS):
                    wire.send(connection, [])

        (thread := threading.Thread(target=keep_alive, daemon=True)).start()
        try:
            yield
        finally:
            answered.set()
            thread.join()

    def _handle(self, dispatcher: Dispatcher, connection: socket.socket) -> None:
        try:
            pid = wire.transport.admit(connection, self.path)
            protocol, *opening = wire.receive(connection)
            earlier = protocol != wire.PROTOCOL
            if earlier and [protocol, opening[0]] not in wire.EARLIER_OPENINGS:
                self._stats.warnings.append(
                    "a process was not served, as it has loaded another version of clfarm"
                )
                return
            with contextlib.closing(dispatcher.converse(pid, opening, earlier=earlier)) as steps:
                try:
                    with self._keeping_alive(connection, opening[0]):
                        reply = next(steps)
                    wire.send(connection, reply)
                    while True:
                        wire.send(connection, steps.send(wire.receive(connection)))
                except StopIteration as end:
                    wire.send(connection, end.value)
        except ConnectionError:
            pass
        except Exception as error:
            # Whatever went wrong here, the application goes on from source.
            if connection.fileno() >= 0:
                self._stats.faults.append(internal_error(error))
        finally:
            connection.close()
            del self._open[connection]
