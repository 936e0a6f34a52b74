/* An application that builds what tests/c/client.py orders, and tells what came of it.
 *
 * An order is five texts, each ended by a NUL: the action, the working folder, the source, the
 * options, and the folder of binaries. The answer is one line for each build. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clfarm.h"

enum { ACTION, WORKING, SOURCE, OPTIONS, FOLDER, TEXTS, THREADS = 8 };
static char *order[TEXTS];
static cl_device_id device;
static cl_context context;

static int ordered(const char *action) { return !strcmp(order[ACTION], action); }

/* What kernel `k` writes, or -1. */
static int launch(cl_program program) {
    int value = -1;
    size_t one = 1;
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    if (kernel && !clSetKernelArg(kernel, 0, sizeof buffer, &buffer) &&
        !clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL))
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL);
    if (kernel) clReleaseKernel(kernel);
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    return value;
}

/* As an application does that keeps a cache of its own. */
static cl_program copy_of(cl_program program) {
    size_t size = 0;
    clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    unsigned char *code = malloc(size);
    clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof code, &code, NULL);
    clReleaseProgram(program);
    const unsigned char *given = code;
    program = clCreateProgramWithBinary(context, 1, &device, &size, &given, NULL, NULL);
    clBuildProgram(program, 1, &device, "", NULL, NULL);
    free(code);
    return program;
}

static int length_of_first_name(cl_program program) {
    char name[64] = "";
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    clGetKernelArgInfo(kernel, 0, CL_KERNEL_ARG_NAME, sizeof name, name, NULL);
    clReleaseKernel(kernel);
    return (int)strlen(name);
}

static void *build(void *unused) {
    clfarm_lookup lookup = {CLFARM_UNSUPPORTED, "", "", ""};
    const char *source = order[SOURCE], *folder = *order[FOLDER] ? order[FOLDER] : NULL;
    cl_program program;
    cl_int error;
    if (ordered("unmodified")) {
        program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
        if (program) error = clBuildProgram(program, 1, &device, order[OPTIONS], NULL, NULL);
    } else {
        program = clfarm_build_with_lookup(context, device, source, order[OPTIONS], folder, &lookup,
                                           &error);
    }
    if (!error && ordered("copy")) program = copy_of(program);
    int value = -1;
    if (!error && !ordered("build"))
        value = ordered("name") ? length_of_first_name(program) : launch(program);
    printf("%s\t%d\t%d\t%d\t%s\t%s\t%s\n", clfarm_kind_name(lookup.kind), value, (int)error,
           program != NULL, lookup.program_id, lookup.family, lookup.reason);
    if (program) clReleaseProgram(program);
    return unused;
}

int main(void) {
    cl_platform_id platform;
    size_t rooms[TEXTS] = {0};
    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) ||
        !(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL)))
        return 2;
    for (;; fflush(stdout)) {
        for (int i = 0; i < TEXTS; i++)
            if (getdelim(&order[i], &rooms[i], '\0', stdin) < 0) return 0;
        if (chdir(order[WORKING])) return 2;
        pthread_t threads[THREADS];
        int count = ordered("threads") ? THREADS : 0;
        for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, build, NULL);
        for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
        if (!count) build(NULL);
    }
}
