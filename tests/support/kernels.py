"""Small programs for tests."""

import os


def writes(value, before=""):
    """Kernel `k` writes this value. A random comment makes it a program that no farm has seen."""
    return f"{before}kernel void k(global int *o) {{ o[0] = {value}; }}\n// {os.urandom(8).hex()}\n"


def live_values(count):
    """Kernel `k` keeps this many floats alive at once, so its registers follow the count."""
    return f"""
kernel void k(global float *o, int rounds) {{
    float a[{count}];
    #pragma unroll
    for (int i = 0; i < {count}; i++) a[i] = o[get_global_id(0) + i];
    for (int round = 0; round < rounds; round++) {{
        #pragma unroll
        for (int i = 0; i < {count}; i++) a[i] = a[i] * a[(i + 7) % {count}] + 1;
    }}
    #pragma unroll
    for (int i = 0; i < {count}; i++) o[get_global_id(0) + i] = a[i];
}}
"""
