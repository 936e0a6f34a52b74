/* Compiles only if the layer's own declarations agree with the OpenCL headers. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include "opencl.h"

#define SLOT(name) \
    _Static_assert(offsetof(Calls, name) == offsetof(cl_icd_dispatch, cl##name), #name);
#define NUMBER(name) _Static_assert(name == CL_##name, #name);

/* The test lists every call and every constant of opencl.h in here. */
#include "checks.h"
