"""Builds the OpenCL layer with the package. Without a C compiler, all else is still installed."""

import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LayerHook(BuildHookInterface):
    _scratch: str | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            return
        layer = runpy.run_path(str(Path(self.root, "runtime/clfarm/intercept/layer/compile.py")))
        library: Path = layer["LIBRARY"]
        if version != "editable":
            self._scratch = tempfile.mkdtemp()
            library = Path(self._scratch, library.name)
        try:
            layer["compile_layer"](library)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"clfarm run will serve only PyOpenCL applications: {error}")
            return
        if version != "editable":
            build_data["force_include"][str(library)] = f"clfarm/intercept/layer/{library.name}"
            # The layer does not use Python, so one wheel suits every version of it.
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch)
