"""`clfarm run` puts this folder on PYTHONPATH, so every Python that it starts begins here.

Nothing is loaded until the application imports PyOpenCL. The syntax suits any Python 3.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


def _hook() -> None:
    import importlib.util

    path = os.path.join(os.path.dirname(os.path.dirname(_HERE)), "__init__.py")
    spec = importlib.util.spec_from_file_location("_clfarm_hook", path)
    if spec and spec.loader:
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        importlib.import_module("_clfarm_hook.intercept.hook.program_build").install()


def _drop_the_proxy_driver() -> None:
    """As environment.py does for an .icd file, if the application has named one since."""
    if os.environ.get("OCL_ICD_VENDORS", "").endswith(".icd"):
        skipped = ["", *os.environ.get("OPENCL_LAYERS", "").split(":")]
        names = [n for n in os.environ.pop("OCL_ICD_FILENAMES", "").split(":") if n not in skipped]
        if names:
            os.environ["OCL_ICD_FILENAMES"] = ":".join(names)


class _Finder:
    """Finds PyOpenCL as the other finders would, and hooks it once it has loaded."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name != "pyopencl":
            return None
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (f.find_spec(name, path, target) for f in others)), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        _drop_the_proxy_driver()
        self._loader.exec_module(module)
        # An unforeseen PyOpenCL or Python must still run; the layer serves it instead.
        try:  # noqa: SIM105
            _hook()
        except Exception:
            pass


def _run_shadowed_module() -> None:
    """Run the `sitecustomize` that Python would have run in place of this one."""
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
    _run_shadowed_module()
