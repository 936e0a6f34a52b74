"""What clfarm puts in PoCL's cache, beside what PoCL itself would put there."""

from tests.support.user import User

CODE = """
import os, pathlib, shutil, pyopencl as cl
from clfarm.devices import drivers
from clfarm.devices.drivers import pocl, pocl_binary

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
source = "kernel void a(global int *o) { *o = 1; } kernel void b(global int *o) { *o = 2; }"
driver, pocl._MANY_KERNELS = drivers.named("pocl"), 2
code = driver.with_generic_code(cl.Program(context, source).build().binaries[0], os.environ)
folder = pathlib.Path(os.environ["POCL_CACHE_DIR"], pocl_binary.folder(code))

def load():
    cl.Program(context, context.devices, [code]).build()

def libraries(read):
    return {path: read(path) for path in folder.rglob("*.so")}

load()
own = libraries(pathlib.Path.read_bytes)
shutil.rmtree(folder)
driver.unpack(code, os.environ)
ours, inodes = libraries(pathlib.Path.read_bytes), libraries(lambda path: path.stat().st_ino)
load()
print(len(own), ours == own, inodes == libraries(lambda path: path.stat().st_ino))
"""


def test_pocl_finds_the_very_files_that_it_would_write_and_keeps_them(tmp_path):
    assert User(tmp_path).use("pocl").python(CODE).stdout.split() == ["2", "True", "True"]
