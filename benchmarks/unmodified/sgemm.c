/* `sgemm PLATFORM`: one matrix product through CLBlast, checked, and its sum printed. */
#define CL_TARGET_OPENCL_VERSION 200
#include <clblast_c.h>
#include <stdio.h>
#include <string.h>

enum { N = 64, MOST_PLATFORMS = 16 };
static float a[N * N], b[N * N], c[N * N];

static cl_device_id first_device(const char *prefix) {
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_device_id device = NULL;
    cl_uint count = 0;
    clGetPlatformIDs(MOST_PLATFORMS, platforms, &count);
    for (cl_uint i = 0; i < count && i < MOST_PLATFORMS && !device; i++) {
        char name[256] = "";
        clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL);
        if (!strncmp(name, prefix, strlen(prefix)))
            clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    }
    return device;
}

int main(int argc, char **argv) {
    cl_device_id device = first_device(argc > 1 ? argv[1] : "");
    if (!device) return fputs("no such platform\n", stderr), 1;
    for (int i = 0; i < N * N; i++) a[i] = i % 7, b[i] = i % 5;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_mem left = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof a, a, NULL);
    cl_mem right = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof b, b, NULL);
    cl_mem product = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof c, c, NULL);
    int status = CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, N, N,
                              N, 1, left, 0, N, right, 0, N, 0, product, 0, N, &queue, NULL);
    if (status) return fprintf(stderr, "SGEMM ended with %d\n", status), 1;
    clEnqueueReadBuffer(queue, product, CL_TRUE, 0, sizeof c, c, 0, NULL, NULL);
    double sum = 0;
    for (int i = 0; i < N * N; i++) {
        float expected = 0;
        for (int k = 0; k < N; k++) expected += a[i / N * N + k] * b[k * N + i % N];
        if (c[i] != expected) return fputs("the product is wrong\n", stderr), 1;
        sum += c[i];
    }
    printf("sgemm %.0f\n", sum);
    return 0;
}
