/* An application that prints all that it can see of its programs: `application SCENE`.
 *
 * Lines that begin with "from" say where a kernel's code came from. All the others must be the
 * same with and without clfarm. */
#define _POSIX_C_SOURCE 200809L
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SHOW(call) printf("%s = %d\n", #call, (int)(call))

static const char *SOURCE[] = {
    "#ifndef PREBUILT\n#define PREBUILT 0\n#endif\n",
    "kernel void k(global int *out) { out[0] = V; out[1] = PREBUILT; }\n",
};
static cl_context context;
static cl_device_id devices[2];
static cl_uint count;

static cl_program create(void) { return clCreateProgramWithSource(context, 2, SOURCE, NULL, NULL); }

static cl_int build(cl_program program, const char *options) {
    return clBuildProgram(program, 0, NULL, options, NULL, NULL);
}

static void launch_kernel(cl_kernel kernel, cl_device_id device, size_t offset, size_t local) {
    int out[2] = {-1, -1};
    size_t global = 8;
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof out, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    clEnqueueNDRangeKernel(queue, kernel, 1, &offset, &global, local ? &local : NULL, 0, NULL,
                           NULL);
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof out, out, 0, NULL, NULL);
    printf("value %d\nfrom %s\n", out[0], out[1] ? "binary" : "source");
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
}

static void launch(cl_program program, cl_device_id device) {
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    launch_kernel(kernel, device, 0, 4);
    clReleaseKernel(kernel);
}

static cl_uint references(cl_program program) {
    cl_uint references = 0;
    clGetProgramInfo(program, CL_PROGRAM_REFERENCE_COUNT, sizeof references, &references, NULL);
    return references;
}

static void describe(cl_program program) {
    char text[1024] = "";
    size_t size = 0, sizes[2] = {0};
    cl_int number = 0;
    SHOW(clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof text, text, &size));
    printf("source %zu %s\n", size, text);
    SHOW(clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, sizeof text, text, NULL));
    printf("kernels %s\n", text);
    SHOW(clGetProgramInfo(program, CL_PROGRAM_NUM_DEVICES, sizeof number, &number, NULL));
    printf("devices %d\n", number);
    SHOW(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, NULL));
    for (cl_uint i = 0; i < count; i++) {
        cl_device_id device = devices[i];
        SHOW(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_OPTIONS, 1, text, NULL));
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_OPTIONS, sizeof text, text, NULL);
        printf("options %s\n", text);
        SHOW(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL));
        printf("log %s\n", text);
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_STATUS, 4, &number, NULL);
        printf("status %d\n", number);
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BINARY_TYPE, 4, &number, NULL);
        printf("type %d, has a binary %d\n", number, sizes[i] > 0);
    }
}

static atomic_int notified;

static void notify(cl_program program, void *expected) {
    cl_int status;
    clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_STATUS, 4, &status, NULL);
    printf("notified of its own program %d, status %d\n", program == expected, status);
    notified++;
}

static void queries(void) {
    cl_program program = create();
    SHOW(clBuildProgram(program, 0, NULL, "-D V=1", NULL, program));
    SHOW(clBuildProgram(program, 1, NULL, "-D V=1", NULL, NULL));
    SHOW(clBuildProgram(program, 0, NULL, "-D V=1", notify, program));
    SHOW(notified);
    describe(program);
    launch(program, devices[0]);
    clReleaseProgram(program);
}

static void arguments(void) {
    cl_program program = create();
    char text[256] = "";
    build(program, "-cl-kernel-arg-info -D V=1");
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    SHOW(clGetKernelArgInfo(kernel, 0, CL_KERNEL_ARG_NAME, sizeof text, text, NULL));
    puts(text);
    SHOW(clGetKernelArgInfo(kernel, 0, CL_KERNEL_ARG_TYPE_NAME, sizeof text, text, NULL));
    puts(text);
    launch_kernel(kernel, devices[0], 0, 4);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
}

static void lifetimes(void) {
    cl_program program = create(), owner;
    cl_kernel kernel;
    cl_uint made = 0;
    build(program, "-D V=1");
    SHOW(references(program));
    clRetainProgram(program);
    SHOW(references(program));
    SHOW(clCreateKernelsInProgram(program, 1, &kernel, &made));
    SHOW(made);
    SHOW(references(program));
    clRetainKernel(kernel);
    clReleaseProgram(program);
    clReleaseProgram(program);
    clReleaseKernel(kernel);
    clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof owner, &owner, NULL);
    SHOW(owner == program);
    SHOW(references(owner));
    describe(owner);
    launch_kernel(kernel, devices[0], 0, 4);
    clReleaseKernel(kernel);
}

static void clone(void) {
    cl_program program = create();
    build(program, "-D V=1");
    cl_kernel original = clCreateKernel(program, "k", NULL);
    cl_kernel copy = clCloneKernel(original, NULL);
    clReleaseKernel(original);
    clReleaseProgram(program);
    describe(program);
    launch_kernel(copy, devices[0], 0, 4);
    clReleaseKernel(copy);
}

static void pause_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL); }

/* A driver's own thread may hold the last kernel for a moment after its launch has ended. */
static cl_int build_when_free(cl_program program, const char *options) {
    cl_int status = build(program, options);
    for (int tries = 0; status == CL_INVALID_OPERATION && tries < 5000; tries++) {
        pause_briefly();
        status = build(program, options);
    }
    return status;
}

/* Only V=1 and V=2 are ever installed. */
static void rebuilds(void) {
    cl_program program = create();
    SHOW(build(program, "-D V=1"));
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    SHOW(build(program, "-D V=2"));
    launch_kernel(kernel, devices[0], 0, 4);
    clReleaseKernel(kernel);
    const char *options[] = {"-D V=2", "-D V=3", "-D V=1"};
    for (int i = 0; i < 3; i++) {
        SHOW(build_when_free(program, options[i]));
        launch(program, devices[0]);
    }
    clReleaseProgram(program);
}

static void one_device(void) {
    cl_program program = create();
    SHOW(clBuildProgram(program, 1, &devices[count - 1], "-D V=1", NULL, NULL));
    launch(program, devices[count - 1]);
    SHOW(clBuildProgram(program, 1, &devices[0], "-D V=1", NULL, NULL));
    launch(program, devices[0]);
    clReleaseProgram(program);
}

static void all_devices(void) {
    cl_program program = create();
    SHOW(build(program, "-D V=1"));
    describe(program);
    for (cl_uint i = 0; i < count; i++) launch(program, devices[i]);
    clReleaseProgram(program);
}

static void *work(void *unused) {
    for (int i = 0; i < 5; i++) {
        cl_program program = create();
        build(program, "-D V=1");
        launch(program, devices[0]);
        clReleaseProgram(program);
    }
    return unused;
}

static void threads(void) {
    pthread_t workers[4];
    for (int i = 0; i < 4; i++) pthread_create(&workers[i], NULL, work, NULL);
    for (int i = 0; i < 4; i++) pthread_join(workers[i], NULL);
}

static void linked(void) {
    cl_program program = create();
    SHOW(clCompileProgram(program, 0, NULL, "-D V=1", 0, NULL, NULL, NULL, NULL));
    cl_program whole = clLinkProgram(context, 0, NULL, "", 1, &program, NULL, NULL, NULL);
    launch(whole, devices[0]);
    clReleaseProgram(whole);
    clReleaseProgram(program);
}

static cl_program copy_of(cl_program program) {
    size_t size;
    clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    unsigned char *binary = malloc(size);
    SHOW(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    cl_program copy = clCreateProgramWithBinary(context, 1, devices, &size,
                                                (const unsigned char **)&binary, NULL, NULL);
    free(binary);
    return copy;
}

static void own_binary(void) {
    cl_program program = create();
    build(program, "-D V=1");
    cl_program first = copy_of(program);
    SHOW(build(first, ""));
    cl_program second = copy_of(first);
    SHOW(build(second, ""));
    clReleaseProgram(program);
    clReleaseProgram(first);
    launch(second, devices[0]);
    clReleaseProgram(second);
}

static void relinked(void) {
    cl_program program = create();
    clCompileProgram(program, 0, NULL, "-D V=1", 0, NULL, NULL, NULL, NULL);
    cl_program object = copy_of(program);
    cl_program whole = clLinkProgram(context, 0, NULL, "", 1, &object, NULL, NULL, NULL);
    SHOW(build(whole, ""));
    launch(whole, devices[0]);
    clReleaseProgram(whole);
    clReleaseProgram(object);
    clReleaseProgram(program);
}

static void sub_device(void) {
    const cl_device_partition_property equally[] = {CL_DEVICE_PARTITION_EQUALLY, 1, 0};
    cl_device_id parts[1024];
    SHOW(clCreateSubDevices(devices[0], equally, 1024, parts, NULL));
    cl_context whole = context;
    context = clCreateContext(NULL, 1, parts, NULL, NULL, NULL);
    cl_program program = create();
    SHOW(clBuildProgram(program, 1, parts, "-D V=1", NULL, NULL));
    launch(program, parts[0]);
    clReleaseProgram(program);
    context = whole;
}

static void probe(void) {
    cl_program program = create();
    char log[4096] = "";
    SHOW(build(program, "-D V=undeclared"));
    clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
    SHOW(strstr(log, "undeclared identifier") != NULL);
    SHOW(strstr(log, "not prebuilt") != NULL);
    clReleaseProgram(program);
}

static void shapes(void) {
    cl_program program = create();
    build(program, "-D V=1");
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    clReleaseProgram(program);
    launch_kernel(kernel, devices[0], 3, 2);
    launch_kernel(kernel, devices[0], 0, 0);
    clReleaseKernel(kernel);
}

static void orphan(void) {
    pid_t parent = getppid();
    all_devices();
    if (!getenv("CLFARM_RUN_SOCKET") || kill(parent, SIGKILL)) return;
    while (getppid() == parent) pause_briefly();
    all_devices();
}

int main(int argc, char **argv) {
#define SCENE(name) {#name, name}
    const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {SCENE(queries),     SCENE(lifetimes), SCENE(clone),  SCENE(rebuilds),
                  SCENE(one_device),  SCENE(threads),   SCENE(linked), SCENE(own_binary),
                  SCENE(all_devices), SCENE(probe),     SCENE(shapes), SCENE(orphan),
                  SCENE(arguments),   SCENE(sub_device), SCENE(relinked)};
    cl_platform_id platform;
    if (clGetPlatformIDs(1, &platform, NULL)) return 2;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, &count)) return 2;
    context = clCreateContext(NULL, count, devices, NULL, NULL, NULL);
    for (int i = 1; i < argc; i++)
        for (size_t scene = 0; scene < sizeof scenes / sizeof *scenes; scene++)
            if (!strcmp(argv[i], scenes[scene].name)) scenes[scene].play();
    clReleaseContext(context);
    return 0;
}
