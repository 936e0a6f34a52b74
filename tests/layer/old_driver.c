/* What no driver here is: one for OpenCL 1.2, whose read-only table ends with that version's calls,
 * and which calls that table itself. It compiles nothing, and says what it finds at each build. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const cl_icd_dispatch *table;
} Object;

static Object object;

static cl_int answer(const void *value, size_t size, void *out, size_t *size_out) {
    if (out) memcpy(out, value, size);
    if (size_out) *size_out = size;
    return CL_SUCCESS;
}

static cl_int info(void *of, cl_uint name, size_t room, void *out, size_t *size_out) {
    const char *text = name == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd" : "OpenCL 1.2 old";
    const cl_device_type type = CL_DEVICE_TYPE_ACCELERATOR;
    if (name == CL_DEVICE_TYPE) return answer(&type, sizeof type, out, size_out);
    if (name == CL_DEVICE_PLATFORM || name == CL_PROGRAM_CONTEXT || name == CL_PROGRAM_DEVICES ||
        name == CL_KERNEL_PROGRAM)
        return answer(&of, sizeof of, out, size_out);
    return answer(text, strlen(text) + 1, out, size_out);
}

static cl_int list(cl_uint room, void **out, cl_uint *count) {
    if (out) *out = &object;
    if (count) *count = 1;
    return CL_SUCCESS;
}

static cl_int devices(void *of, cl_device_type type, cl_uint room, void **out, cl_uint *count) {
    return list(room, out, count);
}

static void *create(void) { return &object; }
static cl_int succeed(void) { return CL_SUCCESS; }

static int is_writable(const void *address) {
    int ends[2];
    if (pipe(ends) || write(ends[1], address, 1) != 1) return -1;
    return read(ends[0], (void *)address, 1) == 1 || errno != EFAULT;
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *list, const char *flags) {
    if (!strcmp(flags, "-DAGAIN")) return CL_SUCCESS;
    cl_program own = object.table->clCreateProgramWithSource((void *)&object, 0, NULL, NULL, NULL);
    object.table->clBuildProgram(own, 0, NULL, "-DAGAIN", NULL, NULL);
    printf("writable %d\n", is_writable(object.table));
    printf("what follows the table is intact %d\n", (void *)object.table->clCloneKernel == &object);
    return CL_SUCCESS;
}

static const cl_icd_dispatch TABLE = {
    .clGetPlatformInfo = (void *)info,
    .clGetDeviceIDs = (void *)devices,
    .clGetDeviceInfo = (void *)info,
    .clCreateContext = (void *)create,
    .clCreateCommandQueue = (void *)create,
    .clCreateBuffer = (void *)create,
    .clCreateProgramWithSource = (void *)create,
    .clRetainProgram = (void *)succeed,
    .clReleaseProgram = (void *)succeed,
    .clBuildProgram = (void *)build,
    .clGetProgramInfo = (void *)info,
    .clCreateKernel = (void *)create,
    .clReleaseKernel = (void *)succeed,
    .clSetKernelArg = (void *)succeed,
    .clGetKernelInfo = (void *)info,
    .clEnqueueReadBuffer = (void *)succeed,
    .clEnqueueNDRangeKernel = (void *)succeed,
    /* Not a call: it stands for the data that lies past the end of a shorter table. */
    .clCloneKernel = (void *)&object,
};

static Object object = {&TABLE};

void *clGetExtensionFunctionAddress(const char *name) {
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? NULL : (void *)list;
}
