/* The NVIDIA driver for Windows that cannot be had: Intel's, under a GeForce card's names. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_ext.h>
#include <string.h>
#include <windows.h>

/* The places of these two in a driver's table of functions. */
enum { PLATFORM_INFO = 1, DEVICE_INFO = 3 };
typedef cl_int (*Query)(void *, cl_uint, size_t, void *, size_t *);
static Query real[DEVICE_INFO + 1];

static void *real_function(const char *name) {
    HMODULE intel = LoadLibraryA("intelocl64.dll");
    return ((void *(*)(const char *))GetProcAddress(intel, "clGetExtensionFunctionAddress"))(name);
}

static cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *size_out) {
    if (out && room < size) return CL_INVALID_VALUE;
    if (out) memcpy(out, value, size);
    if (size_out) *size_out = size;
    return CL_SUCCESS;
}

#define ANSWER(type, ...) \
    answer((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), room, out, size)

static cl_int platform_info(void *of, cl_uint name, size_t room, void *out, size_t *size) {
    if (name == CL_PLATFORM_NAME) return ANSWER(char, "NVIDIA CUDA");
    return real[PLATFORM_INFO](of, name, room, out, size);
}

static cl_int device_info(void *of, cl_uint name, size_t room, void *out, size_t *size) {
    if (name == CL_DEVICE_NAME) return ANSWER(char, "NVIDIA GeForce RTX 3060");
    if (name == CL_DEVICE_TYPE) return ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    if (name == CL_DRIVER_VERSION) return ANSWER(char, "566.36");
    if (name == CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) return ANSWER(cl_uint, 8);
    if (name == CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV) return ANSWER(cl_uint, 6);
    return real[DEVICE_INFO](of, name, room, out, size);
}

static cl_int platforms(cl_uint room, cl_platform_id *out, cl_uint *count) {
    clIcdGetPlatformIDsKHR_fn list = real_function("clIcdGetPlatformIDsKHR");
    cl_platform_id platform;
    if (!real[DEVICE_INFO] && !list(1, &platform, NULL)) {
        Query *table = *(Query **)platform;
        DWORD before;
        VirtualProtect(table, sizeof real, PAGE_READWRITE, &before);
        memcpy(real, table, sizeof real);
        table[PLATFORM_INFO] = platform_info;
        table[DEVICE_INFO] = device_info;
    }
    return list(room, out, count);
}

__declspec(dllexport) void *clGetExtensionFunctionAddress(const char *name) {
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? NULL : (void *)platforms;
}
