"""What clfarm puts in PoCL's cache, beside what PoCL itself would put there."""

from tests.support.user import User

CODE = """
import os, pathlib, pyopencl as cl
from unittest import mock
from clfarm.devices import drivers
from clfarm.devices.drivers import pocl, pocl_binary

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
source = "kernel void a(global int *o) { *o = 1; } kernel void b(global int *o) { *o = 2; }"
driver, pocl._MANY_KERNELS = drivers.named("pocl"), 2
code = driver.with_generic_code(cl.Program(context, source).build().binaries[0], os.environ)

def load(code):
    cl.Program(context, context.devices, [code]).build()

def libraries(code, read=pathlib.Path.read_bytes):
    folder = pathlib.Path(os.environ["POCL_CACHE_DIR"], pocl_binary.folder(code))
    return {path.relative_to(folder): read(path) for path in folder.rglob("*.so")}

load(code)
own, ours = libraries(code), driver.unpacked(code, os.environ)
assert len(own) == 2
assert pocl_binary.folder(ours) != pocl_binary.folder(code)
assert libraries(ours) == own

# As a power cut may leave them.
libraries(ours, lambda path: path.write_bytes(bytes(path.stat().st_size)))
assert driver.unpacked(code, os.environ) == ours
assert libraries(ours) == own

# As when another process makes the folder between the look and the rename.
libraries(ours, lambda path: path.write_bytes(b""))
with mock.patch("os.path.exists", return_value=False):
    assert driver.unpacked(code, os.environ) == ours
assert libraries(ours) == own
assert not list(pathlib.Path(os.environ["POCL_CACHE_DIR"]).rglob("*.partial"))

inodes = libraries(ours, lambda path: path.stat().st_ino)
load(driver.unpacked(code, os.environ))
print(inodes == libraries(ours, lambda path: path.stat().st_ino))
"""


def test_pocl_finds_the_files_that_it_would_write_and_damaged_ones_are_replaced(tmp_path):
    assert User(tmp_path).use("pocl").python(CODE).stdout == "True\n"
