/* Prints the first cubes, and whether their kernel was prebuilt. It runs on the first device. */
#define _XOPEN_SOURCE 700
#define CL_TARGET_OPENCL_VERSION 120
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clfarm.h"

#ifdef _WIN32
#include <windows.h>
#endif

enum { COUNT = 8, MOST_PLATFORMS = 16, LONGEST_PATH = 4096, PATH_ROOM = LONGEST_PATH + 64 };

static void fail(const char *what) {
    perror(what);
    exit(1);
}

static void check(cl_int error, const char *call) {
    if (error == CL_SUCCESS) return;
    fprintf(stderr, "%s failed with %d\n", call, error);
    exit(1);
}

#ifdef _WIN32
/* clfarm takes paths in UTF-8. */
static char *find_executable(char path[PATH_ROOM], const char *argv0) {
    wchar_t wide[LONGEST_PATH];
    if (!GetModuleFileNameW(NULL, wide, LONGEST_PATH) ||
        !WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, LONGEST_PATH, NULL, NULL))
        fail(argv0);
    return strrchr(path, '\\');
}

static FILE *open_file(const char *path) {
    wchar_t wide[PATH_ROOM];
    return MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, PATH_ROOM) ? _wfopen(wide, L"rb") : NULL;
}
#else
/* Returns the separator before its name. */
static char *find_executable(char path[PATH_ROOM], const char *argv0) {
    if (!realpath("/proc/self/exe", path) && !realpath(argv0, path)) fail(argv0);
    return strrchr(path, '/');
}

static FILE *open_file(const char *path) { return fopen(path, "rb"); }
#endif

/* Paths start at the executable, so that the installation can be moved. */
static void find_data(char path[PATH_ROOM], const char *argv0, const char *name) {
    strcpy(find_executable(path, argv0), "/../share/powers/");
    strcat(path, name);
}

static char *read_text(const char *path) {
    FILE *file = open_file(path);
    long size = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
    char *text = size < 0 ? NULL : calloc((size_t)size + 1, 1);
    if (!text || fseek(file, 0, SEEK_SET) || fread(text, 1, size, file) != (size_t)size) fail(path);
    fclose(file);
    return text;
}

/* Options are split as a shell would split them, and a path may have spaces or quotes. */
static void append_quoted(char *options, const char *path) {
    char *end = options + strlen(options);
    *end++ = '\'';
    for (; *path; path++)
        end += *path == '\'' ? sprintf(end, "'\"'\"'") : sprintf(end, "%c", *path);
    strcpy(end, "'");
}

static cl_device_id first_device(void) {
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_device_id device;
    cl_uint count = 0;
    clGetPlatformIDs(MOST_PLATFORMS, platforms, &count);
    for (cl_uint i = 0; i < count && i < MOST_PLATFORMS; i++)
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS)
            return device;
    fputs("there is no OpenCL device\n", stderr);
    exit(1);
}

static cl_program build(cl_context context, cl_device_id device, const char *argv0) {
    char file[PATH_ROOM], kernels[PATH_ROOM], binaries[PATH_ROOM];
    find_data(file, argv0, "kernels/powers.cl");
    find_data(kernels, argv0, "kernels");
    find_data(binaries, argv0, "binaries");
    char *source = read_text(file), options[5 * PATH_ROOM] = "-D EXPONENT=3 -I ";
    append_quoted(options, kernels);

    /* In place of clCreateProgramWithSource and clBuildProgram. clfarm_build needs no `lookup`. */
    clfarm_lookup lookup;
    cl_int error;
    cl_program program =
        clfarm_build_with_lookup(context, device, source, options, binaries, &lookup, &error);
    free(source);

    if (lookup.kind != CLFARM_HIT)
        printf("miss (%s): %s\n", clfarm_kind_name(lookup.kind), lookup.reason);
    else
        printf("hit%s%s\n", *lookup.family ? ", from family " : "", lookup.family);
    if (program && error != CL_SUCCESS) {
        static char log[1 << 16];
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
        fprintf(stderr, "%s\n", log);
    }
    check(error, "clfarm_build");
    return program;
}

int main(int argc, char **argv) {
    cl_device_id device = first_device();
    cl_int error, values[COUNT];
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    check(error, "clCreateContext");
    cl_program program = build(context, device, argc ? argv[0] : "");

    cl_kernel kernel = clCreateKernel(program, "powers", &error);
    check(error, "clCreateKernel");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &error);
    check(error, "clCreateCommandQueue");
    cl_mem out = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof values, NULL, &error);
    check(error, "clCreateBuffer");
    check(clSetKernelArg(kernel, 0, sizeof out, &out), "clSetKernelArg");
    const size_t size = COUNT;
    error = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &size, 0, NULL, NULL);
    check(error, "clEnqueueNDRangeKernel");
    error = clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    check(error, "clEnqueueReadBuffer");
    for (int i = 0; i < COUNT; i++) printf("%d%c", values[i], i + 1 < COUNT ? ' ' : '\n');

    clReleaseMemObject(out);
    clReleaseCommandQueue(queue);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseContext(context);
    return 0;
}
