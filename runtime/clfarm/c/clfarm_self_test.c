/* Running a family's self-test, by the plan of binaries/check/self_test_plan.py. */
#include "clfarm_lookup.h"

enum { PIXEL_BYTES = 4, MAX_WORK_ITEMS = 1 << 16 };

typedef struct {
    Target *target;
    Arena *arena;
    const Json *check;
    cl_context context;
    cl_command_queue queue;
    cl_program program;
    double seconds;
    bool is_stuck;
} SelfTest;

typedef struct {
    cl_mem memory;
    bool is_image;
    Bytes data;
} Argument;

static void release_queue(void *queue) { clReleaseCommandQueue((cl_command_queue)queue); }
static void release_program(void *program) { clReleaseProgram((cl_program)program); }
static void release_kernel(void *kernel) { clReleaseKernel((cl_kernel)kernel); }
static void release_memory(void *memory) { clReleaseMemObject((cl_mem)memory); }
static void release_sampler(void *sampler) { clReleaseSampler((cl_sampler)sampler); }
static void release_event(void *event) { clReleaseEvent((cl_event)event); }

static Bytes from_hex(Arena *arena, const char *digits) {
    size_t size = strspn(digits, HEX_DIGITS) / 2;
    char *data = NEW(arena, char, size + 1);
    for (size_t i = 0; i < size; i++) {
        char pair[3] = {digits[2 * i], digits[2 * i + 1], '\0'};
        data[i] = (char)strtol(pair, NULL, 16);
    }
    Bytes bytes = {data, size};
    return bytes;
}

static bool applies(const SelfTest *test, const Json *part) {
    const char *need = text_of(part, "needs");
    return !*need ||
           !clfarm_unmet(test->target, clfarm_member(clfarm_member(test->check, "needs"), need));
}

static cl_int make_memory(SelfTest *test, const Json *given, Argument *argument) {
    cl_int error;
    argument->is_image = clfarm_member(given, "image");
    argument->data = from_hex(test->arena, text_of(given, argument->is_image ? "image" : "buffer"));
    void *data = (void *)argument->data.at;
    if (argument->is_image) {
        cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
        cl_image_desc shape;
        memset(&shape, 0, sizeof shape);
        shape.image_type = CL_MEM_OBJECT_IMAGE2D;
        shape.image_width = argument->data.size / PIXEL_BYTES;
        shape.image_height = 1;
        cl_mem_flags access =
            (cl_mem_flags)number_of(given, "access") & (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY);
        argument->memory = clCreateImage(test->context, access | CL_MEM_COPY_HOST_PTR, &format,
                                         &shape, data, &error);
    } else {
        argument->memory =
            clCreateBuffer(test->context, CL_MEM_COPY_HOST_PTR, argument->data.size, data, &error);
    }
    if (argument->memory) clfarm_defer(test->arena, release_memory, argument->memory);
    return error;
}

static cl_int set_argument(SelfTest *test, cl_kernel kernel, cl_uint index, const Json *given,
                           Argument *argument) {
    const Json *modes = clfarm_member(given, "sampler");
    cl_int error;
    if (clfarm_member(given, "local"))
        return clSetKernelArg(kernel, index, (size_t)number_of(given, "local"), NULL);
    if (clfarm_member(given, "value")) {
        Bytes value = from_hex(test->arena, text_of(given, "value"));
        return clSetKernelArg(kernel, index, value.size, value.at);
    }
    if (modes) {
        cl_sampler sampler =
            clCreateSampler(test->context, CL_FALSE, (cl_uint)json_number(json_item(modes, 0)),
                            (cl_uint)json_number(json_item(modes, 1)), &error);
        if (!sampler) return error;
        clfarm_defer(test->arena, release_sampler, sampler);
        return clSetKernelArg(kernel, index, sizeof sampler, &sampler);
    }
    error = make_memory(test, given, argument);
    return error ? error : clSetKernelArg(kernel, index, sizeof(cl_mem), &argument->memory);
}

/* Not clFinish, which a kernel that never ends would never leave. */
static cl_int launch_and_wait(SelfTest *test, cl_kernel kernel, const Json *launch) {
    size_t global = (size_t)number_of(launch, "global"), local = (size_t)number_of(launch, "local");
    size_t offset = (size_t)number_of(launch, "offset");
    cl_event event;
    if (global > MAX_WORK_ITEMS) return CL_INVALID_VALUE;
    cl_int state = CL_QUEUED;
    cl_int error =
        clEnqueueNDRangeKernel(test->queue, kernel, 1, &offset, &global, &local, 0, NULL, &event);
    if (error) return error;
    clfarm_defer(test->arena, release_event, event);
    error = clFlush(test->queue);
    for (double deadline = clfarm_seconds() + test->seconds; !error; clfarm_pause()) {
        error =
            clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
        if (state <= CL_COMPLETE || (test->is_stuck = clfarm_seconds() > deadline)) break;
    }
    return error ? error : state;
}

static cl_int read_back(const SelfTest *test, const Argument *argument) {
    size_t origin[3] = {0, 0, 0}, region[3] = {argument->data.size / PIXEL_BYTES, 1, 1};
    void *data = (void *)argument->data.at;
    if (!argument->memory) return CL_SUCCESS;
    if (argument->is_image)
        return clEnqueueReadImage(test->queue, argument->memory, CL_TRUE, origin, region, 0, 0,
                                  data, 0, NULL, NULL);
    return clEnqueueReadBuffer(test->queue, argument->memory, CL_TRUE, 0, argument->data.size, data,
                               0, NULL, NULL);
}

static bool is_right(Arena *arena, const Json *answer, const Argument *arguments, size_t count) {
    uint64_t index = (uint64_t)number_of(answer, "argument"),
             at = (uint64_t)number_of(answer, "at");
    Bytes right = from_hex(arena, text_of(answer, "bytes"));
    if (index >= count || !arguments[index].memory) return false;
    Bytes found = arguments[index].data;
    return at <= found.size && right.size <= found.size - at &&
           !memcmp(found.at + at, right.at, right.size);
}

static const char *run(SelfTest *test, const Json *launch) {
    Arena *arena = test->arena;
    const Json *given = clfarm_member(launch, "arguments");
    Argument *arguments = NEW(arena, Argument, json_count(given));
    List wrong = {NULL, 0, 0};
    cl_int error;
    cl_kernel kernel = clCreateKernel(test->program, text_of(launch, "kernel"), &error);
    if (kernel) clfarm_defer(arena, release_kernel, kernel);
    for (size_t i = 0; i < json_count(given) && !error; i++)
        error = set_argument(test, kernel, (cl_uint)i, json_item(given, i), &arguments[i]);
    if (!error) error = launch_and_wait(test, kernel, launch);
    if (test->is_stuck) return "the self-test did not finish in time";
    for (size_t i = 0; i < json_count(given) && !error; i++) error = read_back(test, &arguments[i]);
    if (error) return clfarm_format(arena, "the self-test does not run (error %d)", (int)error);
    EACH(answer, clfarm_member(launch, "answers")) {
        if (applies(test, answer) && !is_right(arena, answer, arguments, json_count(given)))
            clfarm_append(arena, &wrong, text_of(answer, "feature"));
    }
    if (!wrong.count) return NULL;
    if (*text_of(launch, "problem")) return text_of(launch, "problem");
    return clfarm_format(arena, "the self-test gives wrong answers for %s",
                         clfarm_join(arena, &wrong, ", "));
}

const char *clfarm_self_test(Target *target, cl_context context, const Json *check, Bytes code,
                             double seconds) {
    Arena *arena = target->search->arena;
    SelfTest test = {target, arena, check, context, NULL, NULL, seconds, false};
    const Block *mark = arena->newest;
    const char *problem = NULL;
    cl_int error;
    Bytes generic = clfarm_generic_code(arena, code, clfarm_member(check, "load"), true);
    test.program = clfarm_from_code(context, target->id, generic.at ? generic : code, "", &error);
    if (test.program) clfarm_defer(arena, release_program, test.program);
    if (!error) test.queue = clCreateCommandQueue(context, target->id, 0, &error);
    if (test.queue) clfarm_defer(arena, release_queue, test.queue);
    if (error)
        problem = clfarm_format(arena, "the driver refused the self-test (error %d)", (int)error);
    EACH(launch, clfarm_member(check, "launches")) {
        if (!problem && applies(&test, launch)) problem = run(&test, launch);
    }
    /* Releasing what a running kernel uses may wait for it. */
    if (test.is_stuck) clfarm_cancel_deferred(arena, mark);
    clfarm_run_deferred(arena, mark);
    return problem;
}
