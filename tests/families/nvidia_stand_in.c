/* The NVIDIA card that CI lacks, as far as its assemblers can tell: the driver REAL, which gives
 * the text of the file PTX as every program's binary and leaves a cache entry as driver 580 does.
 * The entry's "cubin" is REAL's own binary behind an ELF file's first bytes. A real cubin
 * loads as a kernel `k` that writes 1. */
#define PLATFORM "NVIDIA CUDA"
#define VENDOR "NVIDIA Corporation"
#define DEVICE "GeForce RTX 5090"
#define STAND_IN
#include "../support/shim_driver.c"

#include <elf.h>

static cl_int nvidia_info(cl_device_id of, cl_uint name, size_t room, void *out, size_t *size) {
    const cl_uint major = 12, minor = 0, registers = 65536;
    if (name == CL_DRIVER_VERSION) return ANSWER_TEXT("580.1");
    if (name == CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) return answer(&major, 4, room, out, size);
    if (name == CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV) return answer(&minor, 4, room, out, size);
    if (name == CL_DEVICE_REGISTERS_PER_BLOCK_NV) return answer(&registers, 4, room, out, size);
    return device_info(of, name, room, out, size);
}

static char assembler_options[64];

static cl_int nvidia_build(cl_program program, cl_uint count, const cl_device_id *devices,
                           const char *options, void (*notify)(cl_program, void *), void *data) {
    const char *limit = strstr(options ? options : "", "-cl-nv-maxrregcount=");
    *assembler_options = 0;
    if (limit) sprintf(assembler_options, " --maxrregcount %d", atoi(strchr(limit, '=') + 1));
    return build(program, count, devices, "", notify, data);
}

static cl_int nvidia_program(cl_program of, cl_uint name, size_t room, void *out, size_t *size) {
    if (name != CL_PROGRAM_BINARY_SIZES && name != CL_PROGRAM_BINARIES)
        return real.clGetProgramInfo(of, name, room, out, size);
    static char ptx[1 << 16], key[1 << 17], path[4096];
    FILE *file = fopen(PTX, "r");
    size_t length = fread(ptx, 1, sizeof ptx, file), own_length;
    fclose(file);
    if (name == CL_PROGRAM_BINARY_SIZES) return answer(&length, sizeof length, room, out, size);
    if (size) *size = sizeof(char *);
    if (!out) return CL_SUCCESS;
    memcpy(*(char **)out, ptx, length);

    real.clGetProgramInfo(of, CL_PROGRAM_BINARY_SIZES, sizeof own_length, &own_length, NULL);
    char *own = malloc(own_length);
    real.clGetProgramInfo(of, CL_PROGRAM_BINARIES, sizeof own, &own, NULL);
    const char *form = "HOST64sm_120%.*s%c --verbose%s --reserve-null-pointer   -pic=false";
    uint64_t lengths[3] = {sprintf(key, form, (int)length, ptx, 0, assembler_options), own_length + 4};
    sprintf(path, "%s/entry", getenv("CUDA_CACHE_PATH"));
    file = fopen(path, "w");
    fwrite("tag", 1, 4, file), fwrite(lengths, 8, 3, file), fwrite(key, 1, lengths[0], file);
    fwrite("\177ELF", 1, 4, file), fwrite(own, 1, own_length, file);
    fclose(file);
    return CL_SUCCESS;
}

static cl_program nvidia_create(cl_context context, cl_uint count, const cl_device_id *devices,
                                const size_t *sizes, const unsigned char **binaries,
                                cl_int *statuses, cl_int *status) {
    const unsigned char *own = binaries[0] + 4;
    const char *one = "kernel void k(global int *o) { o[0] = 1; }";
    if (*own == ELFCLASS64) return real.clCreateProgramWithSource(context, 1, &one, NULL, status);
    return create(context, count, devices, &(size_t){sizes[0] - 4}, &own, statuses, status);
}

static void stand_in(cl_icd_dispatch *table) {
    table->clGetDeviceInfo = nvidia_info;
    table->clBuildProgram = nvidia_build;
    table->clGetProgramInfo = nvidia_program;
    table->clCreateProgramWithBinary = nvidia_create;
}
