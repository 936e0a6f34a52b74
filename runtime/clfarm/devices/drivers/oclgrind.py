"""Oclgrind, a simulator."""

from clfarm.devices.drivers.plain import Driver


class Oclgrind(Driver):
    name = "oclgrind"
    platforms = ("Oclgrind",)
    code_variables = ("OCLGRIND_BUILD_OPTIONS",)
