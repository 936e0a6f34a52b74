/* Compiles only if the layer's own declarations agree with the OpenCL headers. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_ext.h>
#include <CL/cl_layer.h>

#include "self_test_calls.h"

#define SLOT(slot, Result, name, ...)                                                    \
    _Static_assert(offsetof(Calls, name) == offsetof(cl_icd_dispatch, cl##name), #name); \
    _Static_assert(slot < SLOTS_2_1, #name);
#define SELF_TEST_SLOT(slot, Result, name, ...) \
    _Static_assert(offsetof(SelfTestCalls, name) == offsetof(cl_icd_dispatch, cl##name), #name);
#define LAST(count, name) \
    _Static_assert((count - 1) * sizeof(AnyCall) == offsetof(cl_icd_dispatch, name), #count);
#define NUMBER(name) _Static_assert(name == CL_##name, #name);

EACH_CALL(SLOT)
EACH_SELF_TEST_CALL(SELF_TEST_SLOT)
_Static_assert(sizeof(ImageFormat) == sizeof(cl_image_format), "ImageFormat");
_Static_assert(sizeof(ImageShape) == sizeof(cl_image_desc), "ImageShape");
_Static_assert(offsetof(ImageShape, image_height) == offsetof(cl_image_desc, image_height), "");
LAST(SLOTS_1_0, clGetGLContextInfoKHR)
LAST(SLOTS_1_2, clCreateFromGLTexture)
LAST(SLOTS_2_1, clGetKernelSubGroupInfo)

/* The test lists every constant of those headers in here. */
#include "checks.h"
