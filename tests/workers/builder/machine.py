"""A real builder on one of this machine's drivers, with no server."""

import contextlib
import itertools
import threading

from clfarm.programs.sizes import Sizes
from clfarm.records import new_id
from clfarm_farm.backend.jobs import Job
from clfarm_farm.builds.trial import Buffer, Trial
from clfarm_workers.builder import probe
from clfarm_workers.builder.builder import Builder
from clfarm_workers.builder.cores import ONE_CORE, OneCore
from clfarm_workers.sandbox.forkserver import Forkserver
from tests.support import drivers
from tests.support.farm import clean_environment

TRIAL = Trial("k", (1,), arguments=(Buffer("int", 1),))
# These make a program large enough for PoCL's kernels to be divided, and cost no time.
TABLE = f"constant int table[] = {{{','.join(map(str, range(20000)))}}};\n"
LARGE = TABLE + "kernel void large(global int *o) { *o = table[*o]; }\n"


class Recording(Forkserver):
    def __init__(self, environ):
        super().__init__(environ)
        self.orders = []

    def run(self, order, stop):
        self.orders.append(order)
        return super().run(order, stop)


class Offering(OneCore):
    """Grants these numbers of cores in turn, each for a few answers."""

    def __init__(self, *counts):
        self.counts = itertools.cycle(count for count in counts for _ in range(4))
        self.asked = []

    def resize(self, count):
        self.asked.append(count)
        return min(count, next(self.counts))


@contextlib.contextmanager
def builder_on(driver, folder, forkserver=Forkserver):
    drivers.need(driver)
    environ = clean_environment() | drivers.variables(folder, driver)
    (local,) = probe.find_as_application(environ).local_devices
    with contextlib.closing(forkserver(environ)) as server:
        yield Builder(server, local, folder, 2**32)


def build(
    builder, snapshot, trials=(), sizes=None, cores=ONE_CORE, submission="", stop=None, **more
):
    device = builder.local.device
    place = (new_id("b"), snapshot.id, device.fingerprint.id, device.queue)
    job = Job(*place, "k", snapshot.paths, sizes or Sizes(), trials, **more)
    return builder.build(job, snapshot, stop or threading.Event(), cores, submission)
