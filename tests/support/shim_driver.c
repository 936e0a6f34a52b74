/* What no driver here is: one for another vendor's GPU, another CPU or another version. It passes
 * every call to the driver REAL, and changes what its other macros and SHIM_ variables name. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static cl_icd_dispatch real;
static cl_program from_binary;

static void *real_function(const char *name) {
    void *(*find)(const char *) = dlsym(dlopen(REAL, RTLD_NOW), "clGetExtensionFunctionAddress");
    return find(name);
}

static cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *size_out) {
    if (out && room < size) return CL_INVALID_VALUE;
    if (out) memcpy(out, value, size);
    if (size_out) *size_out = size;
    return CL_SUCCESS;
}

#define ANSWER_TEXT(text) answer(text, strlen(text) + 1, room, out, size)

static cl_int platform_info(cl_platform_id of, cl_uint name, size_t room, void *out, size_t *size) {
#ifdef PLATFORM
    if (name == CL_PLATFORM_NAME) return ANSWER_TEXT(PLATFORM);
#endif
    return real.clGetPlatformInfo(of, name, room, out, size);
}

static cl_int device_info(cl_device_id of, cl_uint name, size_t room, void *out, size_t *size) {
    const char *device = getenv("SHIM_DEVICE"), *driver = getenv("SHIM_DRIVER");
    if (name == CL_DEVICE_NAME && device) return ANSWER_TEXT(device);
    if (name == CL_DRIVER_VERSION && driver) return ANSWER_TEXT(driver);
#ifdef CPU
    if (name == CL_DEVICE_NAME) return ANSWER_TEXT(CPU);
#endif
#ifdef DEVICE
    const cl_device_type type = CL_DEVICE_TYPE_GPU;
    if (name == CL_DEVICE_TYPE) return answer(&type, sizeof type, room, out, size);
    if (name == CL_DEVICE_NAME) return ANSWER_TEXT(DEVICE);
    if (name == CL_DEVICE_VENDOR) return ANSWER_TEXT(VENDOR);
#endif
#ifdef CHIP
    const cl_uint chip = CHIP + !!getenv("SHIM_OTHER_CHIP");
    if (name == CL_DEVICE_IP_VERSION_INTEL) return answer(&chip, sizeof chip, room, out, size);
    if (name == CL_DEVICE_EXTENSIONS) return ANSWER_TEXT("cl_khr_icd cl_khr_fp64 ");
#endif
    return real.clGetDeviceInfo(of, name, room, out, size);
}

static cl_program create(cl_context context, cl_uint count, const cl_device_id *devices,
                         const size_t *sizes, const unsigned char **binaries, cl_int *statuses,
                         cl_int *status) {
    return from_binary = real.clCreateProgramWithBinary(context, count, devices, sizes, binaries,
                                                        statuses, status);
}

static cl_int build_info(cl_program of, cl_device_id device, cl_uint name, size_t room, void *out,
                         size_t *size) {
    if (name == CL_PROGRAM_BUILD_LOG && of == from_binary && getenv("SHIM_RECOMPILES"))
        return ANSWER_TEXT("warning: compiled again [-Wrecompiled-from-ir]");
    return real.clGetProgramBuildInfo(of, device, name, room, out, size);
}

/* Only a process's first build of the kernel ENTRY_FOR writes its cache entry. */
static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices,
                    const char *options, void (*notify)(cl_program, void *), void *data) {
    char longer[4096];
    if (getenv("SHIM_DEFINES")) {
        snprintf(longer, sizeof longer, "%s %s", getenv("SHIM_DEFINES"), options ? options : "");
        options = longer;
    }
    cl_int status = real.clBuildProgram(program, count, devices, options, notify, data);
#ifdef ENTRY_FOR
    static int in_memory;
    char names[64] = "", path[4096];
    if (!status) real.clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, 63, names, NULL);
    if (!strcmp(names, ENTRY_FOR) && !in_memory++) {
        int end = sprintf(path, "%s/mesa_shader_cache/ab", getenv("MESA_SHADER_CACHE_DIR"));
        mkdir(path, 0700);
        sprintf(path + end, "/%038d", 0);
        close(creat(path, 0600));
    }
#endif
    return status;
}

#ifdef STAND_IN
static void stand_in(cl_icd_dispatch *table);
#endif

static cl_int platforms(cl_uint room, cl_platform_id *out, cl_uint *count) {
    clIcdGetPlatformIDsKHR_fn list = real_function("clIcdGetPlatformIDsKHR");
    cl_platform_id platform;
    if (!real.clBuildProgram && !list(1, &platform, NULL)) {
        cl_icd_dispatch *table = *(cl_icd_dispatch **)platform;
        uintptr_t page = (uintptr_t)table & -(uintptr_t)getpagesize();
        mprotect((void *)page, (uintptr_t)(table + 1) - page, PROT_READ | PROT_WRITE);
        real = *table;
        /* PoCL 7.1 marks these two, and a loader then keeps a table of its own. */
        table->clGetPlatformIDs = platforms;
        table->clUnloadCompiler = NULL;
        table->clGetPlatformInfo = platform_info;
        table->clGetDeviceInfo = device_info;
        table->clCreateProgramWithBinary = create;
        table->clGetProgramBuildInfo = build_info;
        table->clBuildProgram = build;
#ifdef STAND_IN
        stand_in(table);
#endif
#ifdef LOADS
        dlopen(LOADS, RTLD_NOW);
#endif
    }
#ifdef NEEDS
    if (close(open(NEEDS, O_RDONLY))) return CL_PLATFORM_NOT_FOUND_KHR;
#endif
    return list(room, out, count);
}

void *clGetExtensionFunctionAddress(const char *name) {
    /* ocl-icd wants this from a driver, and NVIDIA's only exports it. */
    if (!strcmp(name, "clGetPlatformInfo")) return (void *)platform_info;
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? real_function(name) : (void *)platforms;
}
