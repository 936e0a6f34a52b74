"""The source that makes a compiler tell its predefined macros.

The answer comes in the error of a build that fails, which makes no code and is never cached.
A warning would not do, as NVIDIA's driver 580 logs none.
"""

from collections.abc import Sequence

# The layer knows a probe by its start, and leaves it to the driver.
_QUOTE = "#define clfarm_quote(x) #x\n#define clfarm_value(x) clfarm_quote(x)\n"


def probe_source(names: Sequence[str]) -> str:
    """One error for all, since a compiler stops after twenty. A log may quote the source too."""
    parts = "".join(
        f'#ifdef {name}\n#define clfarm_{number} "@@{name}=" clfarm_value(({name}))\n'
        f'#else\n#define clfarm_{number} ""\n#endif\n'
        for number, name in enumerate(names)
    )
    message = " ".join(f"clfarm_{number}" for number in range(len(names)))
    return f'{_QUOTE}{parts}#pragma GCC error "@" "@begin" {message} "@" "@end"\n'


def probe_options(standard: str) -> str:
    return f"-cl-std={standard}" if standard else ""


def compiler_value(driver_version: str, family: str) -> str:
    """What `visible_macros.COMPILER` stands for."""
    return f"driver {driver_version} for {family}"
