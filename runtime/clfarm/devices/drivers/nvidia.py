"""NVIDIA's driver."""

from clfarm.devices.drivers.plain import Driver


class Nvidia(Driver):
    name = "nvidia"
    platforms = ("NVIDIA",)
    named_in_fingerprint = True
    code_variables = ("CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT")
    keeps_cache = True
    source_names = ("<kernel>",)
    # The assembler refuses such a kernel, so there are no resources to read.
    memory_errors = {  # noqa: RUF012
        "local": r"too much shared data \((0x[0-9a-f]+) bytes",
        "constant": r"too much (?:global )?constant data \((0x[0-9a-f]+) bytes",
    }

    def is_finished(self, code: bytes) -> bool:
        return code.startswith(b"\x7fELF")

    def model(self, device: str) -> str:
        # Old drivers say "GeForce GTX 1080", and later ones "NVIDIA GeForce GTX 1080".
        return device.removeprefix("NVIDIA ")
