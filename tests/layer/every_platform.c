/* `every_platform list|build LOADER...`: through each loader in turn, name every platform, and
 * with `build` run a kernel on each. All the programs stay alive until the end. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define CL(name) ((__typeof__(&cl##name))dlsym(loader, "cl" #name))

static const char *SOURCE = "#ifndef PREBUILT\n#define PREBUILT 0\n#endif\n"
                            "kernel void k(global int *out) { out[0] = 7; out[1] = PREBUILT; }\n";

typedef struct {
    void *loader;
    cl_device_id device;
    cl_context context;
    cl_program program;
} Built;

static Built build(void *loader, cl_platform_id platform) {
    Built built = {.loader = loader};
    CL(GetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &built.device, NULL);
    built.context = CL(CreateContext)(NULL, 1, &built.device, NULL, NULL, NULL);
    built.program = CL(CreateProgramWithSource)(built.context, 1, &SOURCE, NULL, NULL);
    CL(BuildProgram)(built.program, 0, NULL, "", NULL, NULL);
    return built;
}

static void launch(Built built) {
    void *loader = built.loader;
    int out[2] = {-1, -1};
    size_t one = 1;
    cl_kernel kernel = CL(CreateKernel)(built.program, "k", NULL);
    cl_command_queue queue = CL(CreateCommandQueue)(built.context, built.device, 0, NULL);
    cl_mem buffer = CL(CreateBuffer)(built.context, CL_MEM_READ_WRITE, sizeof out, NULL, NULL);
    CL(SetKernelArg)(kernel, 0, sizeof buffer, &buffer);
    CL(EnqueueNDRangeKernel)(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL);
    CL(EnqueueReadBuffer)(queue, buffer, CL_TRUE, 0, sizeof out, out, 0, NULL, NULL);
    printf("value %d\nfrom %s\n", out[0], out[1] ? "binary" : "source");
    CL(ReleaseKernel)(kernel);
    CL(ReleaseProgram)(built.program);
}

int main(int argc, char **argv) {
    Built all[64];
    size_t total = 0;
    for (int i = 2; i < argc; i++) {
        void *loader = dlopen(argv[i], RTLD_NOW);
        if (!loader) return puts(dlerror()), 2;
        cl_platform_id platforms[16];
        cl_uint count = 0;
        printf("status %d\n", CL(GetPlatformIDs)(16, platforms, &count));
        for (cl_uint j = 0; j < count; j++) {
            char name[256] = "";
            CL(GetPlatformInfo)(platforms[j], CL_PLATFORM_NAME, sizeof name, name, NULL);
            printf("platform %s\n", name);
            if (!strcmp(argv[1], "build")) all[total++] = build(loader, platforms[j]);
        }
    }
    for (size_t i = 0; i < total; i++) launch(all[i]);
    return 0;
}
