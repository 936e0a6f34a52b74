#include "power.h"

kernel void powers(global int *out) {
    int i = get_global_id(0);
    out[i] = power(i, EXPONENT);
}
