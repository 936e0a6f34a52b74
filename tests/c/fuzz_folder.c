/* A libFuzzer target for all that reads a folder of binaries. test_fuzzing.py builds and runs it.
 *
 * An input is a byte of flags, a byte that picks a file, and that file's contents. Mostly the hash
 * is made right, or nothing would get past it. So the drivers answer only questions about their
 * devices, and what would be handed a binary is replaced here. */
#include "clfarm_check.c"

#include <assert.h>

#include "labels.h"

enum { KEEP_HASH = 1, SECOND_DEVICE = 2, FAMILY = 4, CALL = 8, PASS = 16 };

static int flags;
static cl_device_id devices[2];
static Arena lasting;
static List paths;
static const char *source, *changed_path;
static Bytes changed;
static struct { void *table; } object;

Bytes __real_clfarm_read_file(Arena *, const char *, size_t);
Bytes __wrap_clfarm_read_file(Arena *arena, const char *path, size_t limit) {
    if (!changed_path || !equal(path, changed_path))
        return __real_clfarm_read_file(arena, path, limit);
    return (Bytes){clfarm_copy(arena, changed.at, changed.size), changed.size};
}

static void touch(const void *bytes, size_t size) { free(memcpy(malloc(size + 1), bytes, size)); }

/* Rules name folders, so nothing may really be written. */
bool __wrap_clfarm_write_file(Arena *arena, const char *path, Bytes bytes, bool replace) {
    touch(bytes.at, bytes.size);
    return false;
}
void __wrap_clfarm_make_folders(Arena *arena, const char *path) {}
bool __wrap_clfarm_lock_file(Arena *arena, const char *path, double seconds) { return true; }

const char *__real_clfarm_self_test(Target *, cl_context, const Json *, Bytes, double);
const char *__wrap_clfarm_self_test(Target *target, cl_context context, const Json *check,
                                    Bytes code, double seconds) {
    const char *problem = __real_clfarm_self_test(target, context, check, code, seconds);
    return flags & PASS ? NULL : problem;
}

cl_program __real_clfarm_load(Target *, cl_context, const Binary *, const char *, bool *);
cl_program __wrap_clfarm_load(Target *target, cl_context context, const Binary *binary,
                              const char *options, bool *generic) {
    Arena *arena = target->search->arena;
    const char *path = clfarm_format(arena, "shipped/%s/%s.bin",
                                     text_of(binary->rules, "fingerprint"), binary->match->id);
    Bytes file = __real_clfarm_read_file(arena, path, SIZE_MAX);
    /* Damage must never reach a driver. */
    assert(!(flags & KEEP_HASH) || memmem(file.at, file.size, binary->code.at, binary->code.size));
    log_of(arena, binary);
    packed_interface(arena, binary);
    return __real_clfarm_load(target, context, binary, options, generic);
}

static void *made(cl_int *error) {
    if (error) *error = CL_SUCCESS;
    return &object;
}

#define MAKES(name, use, ...) void *fake_##name(__VA_ARGS__, cl_int *error) __asm__(#name); \
    void *fake_##name(__VA_ARGS__, cl_int *error) { return use, made(error); }
#define DOES(name, use, ...) cl_int fake_##name(__VA_ARGS__) __asm__(#name); \
    cl_int fake_##name(__VA_ARGS__) { return use, CL_SUCCESS; }
#define NOTHING (void)0

MAKES(clCreateContext, NOTHING, void *a, cl_uint b, void *c, void *d, void *e)
MAKES(clCreateCommandQueue, NOTHING, void *a, void *b, cl_ulong c)
MAKES(clCreateProgramWithSource, touch(*texts, strlen(*texts)), void *a, cl_uint b, char **texts,
      void *c)
MAKES(clCreateProgramWithBinary, touch(*codes, *sizes), void *a, cl_uint b, void *c, size_t *sizes,
      char **codes, void *d)
MAKES(clCreateKernel, touch(name, strlen(name)), void *a, char *name)
MAKES(clCreateBuffer, touch(data, size), void *a, cl_ulong b, size_t size, void *data)
MAKES(clCreateImage, touch(data, 4 * shape->image_width), void *a, cl_ulong b, void *c,
      cl_image_desc *shape, void *data)
MAKES(clCreateSampler, NOTHING, void *a, cl_uint b, cl_uint c, cl_uint d)
DOES(clSetKernelArg, value ? touch(value, size) : NOTHING, void *a, cl_uint b, size_t size,
     void *value)
DOES(clEnqueueNDRangeKernel, *event = &object, void *a, void *b, cl_uint c, void *d, void *e,
     void *f, cl_uint g, void *h, void **event)
DOES(clGetEventInfo, *state = CL_COMPLETE, void *a, cl_uint b, size_t c, cl_int *state)
DOES(clEnqueueReadBuffer, memset(data, 0, size), void *a, void *b, cl_uint c, size_t d, size_t size,
     void *data)
DOES(clEnqueueReadImage, memset(data, 0, 4 * *region), void *a, void *b, cl_uint c, void *d,
     size_t *region, size_t e, size_t f, void *data)
static const char LOG[] = "@@begin@@__SSE4_1__=(1)@@end";
DOES(clGetProgramBuildInfo, log ? (void)memcpy(log, LOG, room) : (void)(*size = sizeof LOG),
     void *a, void *b, cl_uint c, size_t room, void *log, size_t *size)
DOES(clBuildProgram, NOTHING, void)
DOES(clFlush, NOTHING, void)
DOES(clReleaseContext, NOTHING, void)
DOES(clReleaseCommandQueue, NOTHING, void)
DOES(clReleaseProgram, NOTHING, void)
DOES(clReleaseKernel, NOTHING, void)
DOES(clReleaseMemObject, NOTHING, void)
DOES(clReleaseSampler, NOTHING, void)
DOES(clReleaseEvent, NOTHING, void)

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    cl_platform_id platforms[2];
    assert(!clGetPlatformIDs(2, platforms, NULL));
    for (int i = 0; i < 2; i++)
        assert(!clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &devices[i], NULL));
    paths = clfarm_split(&lasting, clfarm_read_file(&lasting, "files", SIZE_MAX).at, "\n");
    source = clfarm_read_file(&lasting, "k.cl", SIZE_MAX).at;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2) return 0;
    const Block *mark = lasting.newest;
    flags = data[0];
    changed_path = TEXT_AT(paths, data[1] % paths.count);
    changed = (Bytes){clfarm_copy(&lasting, (const char *)data + 2, size - 2), size - 2};
    char *hash = (char *)changed.at + strcspn(changed.at, "\n") - 64;
    if (!(flags & KEEP_HASH) && hash >= changed.at && hash[64]) {
        Bytes body = {hash + 65, (size_t)(changed.at + changed.size - hash - 65)};
        memcpy(hash, clfarm_sha256(&lasting, body), 64);
    }
    if (flags & FAMILY) setenv("POCL_KERNELLIB_NAME", "sse2", 1);
    else unsetenv("POCL_KERNELLIB_NAME");

    clfarm_lookup lookup;
    cl_int error;
    cl_program program = clfarm_build_with_lookup(
        (cl_context)&object, devices[!!(flags & SECOND_DEVICE)], source,
        getenv(flags & CALL ? "CALL_OPTIONS" : "OPTIONS"), "shipped", &lookup, &error);
    assert(program && !error && (lookup.kind == CLFARM_HIT) == !*lookup.reason);
    if (getenv("TELL")) printf("%s\n", clfarm_kind_name(lookup.kind));

    for (Remembered *each; (each = remembered); free(each)) remembered = each->older;
    clfarm_free_since(&lasting, mark);
    return 0;
}
