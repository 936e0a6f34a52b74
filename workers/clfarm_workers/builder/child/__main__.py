"""The forkserver's own process: forks a monitor for each socket that the worker sends."""

import gc
import importlib
import os
import signal
import socket
import sys
import traceback

from clfarm_workers.builder.child import tasks
from clfarm_workers.sandbox import monitor

# A confined child cannot read Python's own files, so what is imported late is imported now.
for _name in (
    *("encodings.ascii", "encodings.cp437", "encodings.latin_1", "fcntl", "platform"),
    *("pyopencl.characterize", "pyopencl.invoker"),
):
    importlib.import_module(_name)


def serve(control: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # Collecting would write to every page that the forks share.
    gc.freeze()
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as worker:
            if os.fork() == 0:
                try:
                    control.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    monitor.run(worker, tasks.run)
                except ConnectionError:
                    pass
                except Exception:
                    traceback.print_exc()
                finally:
                    os._exit(0)


serve(socket.socket(fileno=int(sys.argv[1])))
os._exit(0)
