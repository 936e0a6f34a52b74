/* One build: SOURCE OPTIONS [FOLDER]. With a folder it is clfarm_build, and without it the driver's
 * own. Prints seconds, the number of kernels, and the family if a family's binary served.
 *
 * The clock starts once the context exists, and stops when the program is built. */
#define _POSIX_C_SOURCE 200809L
#define CL_TARGET_OPENCL_VERSION 120
#include <stdio.h>
#include <time.h>

#include "clfarm.h"

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    static char text[1 << 22];
    FILE *file = argc > 2 ? fopen(argv[1], "rb") : NULL;
    if (!file || !fread(text, 1, sizeof text - 1, file) || !feof(file))
        return fputs("usage: timed_build SOURCE OPTIONS [FOLDER]\n", stderr), 2;
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return fputs("there is no device\n", stderr), 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);

    const char *source = text, *options = argv[2], *folder = argv[3];
    clfarm_lookup lookup = {0};
    cl_program program;
    cl_int error;
    double start = now();
    if (folder) {
        program =
            clfarm_build_with_lookup(context, device, source, options, folder, &lookup, &error);
    } else {
        program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
        error = clBuildProgram(program, 1, &device, options, NULL, NULL);
    }
    double seconds = now() - start;

    if (lookup.kind != CLFARM_HIT) return fprintf(stderr, "a miss: %s\n", lookup.reason), 1;
    size_t kernels = 0;
    if (error || clGetProgramInfo(program, CL_PROGRAM_NUM_KERNELS, sizeof kernels, &kernels, NULL))
        return fprintf(stderr, "the build ended with %d\n", error), 1;
    printf("%f %zu %s\n", seconds, kernels, lookup.family);
    return 0;
}
