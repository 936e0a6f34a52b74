/* clfarm_build: a lookup, and a build from source where it misses. */
#include "clfarm_lookup.h"

static const char NO_MEMORY[] = "there is not enough memory";

typedef struct {
    Arena arena, lookup_arena;
    cl_context context;
    cl_device_id device;
    const char *source, *options, *folder;
    clfarm_lookup *lookup;
    cl_program program;
    cl_int error;
} Request;

/* Cuts between characters. */
static void fill(char *field, size_t room, const char *text) {
    size_t length = strlen(text) < room ? strlen(text) : room - 1;
    while (length && (text[length] & 0xc0) == 0x80) length--;
    memcpy(field, text, length);
    field[length] = '\0';
}

static void set_outcome(clfarm_lookup *lookup, clfarm_kind kind, const char *reason) {
    memset(lookup, 0, sizeof *lookup);
    lookup->kind = kind;
    fill(lookup->reason, sizeof lookup->reason, reason);
}

static const Binary *find(Target *target, Bytes source, const Options *options,
                          const DriverCall *call) {
    List matches = clfarm_match_source(target->search, source, options);
    const Binary *binary = clfarm_find_binary(target, &matches);
    if (binary || target->search->kind == CLFARM_EXPECTED_FAILURE) return binary;
    /* A recording of this application has the build as the driver was handed it. */
    Search first = *target->search;
    matches = clfarm_match_call(target->search, call);
    binary = clfarm_find_binary(target, &matches);
    if (!binary && !matches.count && first.kind != CLFARM_NOT_INSTALLED) *target->search = first;
    return binary;
}

/* Whether the request is answered, with a program or with a refusal. */
static bool serve(Request *request, const Options *options, const DriverCall *call) {
    Arena *arena = &request->lookup_arena;
    Search search = clfarm_new_search(arena, request->folder);
    Target target = clfarm_new_target(&search, request->device);
    Bytes source = bytes_of(request->source);
    bool generic = false;
    const Binary *binary = find(&target, source, options, call);
    if (binary)
        request->program = clfarm_load(&target, request->context, binary, call->options, &generic);
    if (!request->program) binary = NULL;
    if (binary) {
        set_outcome(request->lookup, CLFARM_HIT,
                    clfarm_printable(arena, clfarm_unfinished(binary, generic)));
        fill(request->lookup->program_id, sizeof request->lookup->program_id, binary->match->id);
        fill(request->lookup->family, sizeof request->lookup->family, binary->family);
    } else {
        set_outcome(request->lookup, search.kind, clfarm_printable(arena, search.reason));
    }
    clfarm_log(&target, source, binary, generic);
    if (!clfarm_refusal(&target, source, binary, generic)) return binary != NULL;
    if (binary) clReleaseProgram(request->program);
    request->program = NULL;
    request->error = CL_BUILD_PROGRAM_FAILURE;
    return true;
}

/* A lookup that finds no memory leaves it to the driver. */
static bool serve_while_memory_lasts(Request *request, const Options *options,
                                     const DriverCall *call) {
    if (!setjmp(request->lookup_arena.exhausted)) return serve(request, options, call);
    if (request->program) clReleaseProgram(request->program);
    request->program = NULL;
    set_outcome(request->lookup, CLFARM_UNSUPPORTED, NO_MEMORY);
    return false;
}

static void build(Request *request) {
    Arena *arena = &request->arena;
    Options options;
    const char *prelude, *source = request->source;
    if (!clfarm_parse_options(arena, request->options, &options)) {
        set_outcome(request->lookup, CLFARM_UNSUPPORTED,
                    "the options have an unclosed quote, or a -D, -U or -I with no value");
        request->error = CL_INVALID_BUILD_OPTIONS;
        return;
    }
    DriverCall call = {"build", {NULL, 0}, clfarm_for_driver(arena, &options, &prelude),
                       0,       NULL,      NULL};
    if (starts_with(source, BYTE_ORDER_MARK)) source += strlen(BYTE_ORDER_MARK);
    /* Drivers refuse a source of no length. */
    call.source = bytes_of(clfarm_format(arena, "%s%s", prelude, *source ? source : "\n"));
    if (*clfarm_setting(arena, RECORD_VARIABLE)) {
        set_outcome(request->lookup, CLFARM_UNSUPPORTED,
                    "clfarm run does the lookup in place of the library; it searches CLFARM_PATH, "
                    "not the folder argument");
    } else {
        bool answered = serve_while_memory_lasts(request, &options, &call);
        clfarm_free_since(&request->lookup_arena, NULL);
        if (answered) return;
    }
    request->program = clfarm_from_source(request->context, request->device, call.source.at,
                                          call.options, &request->error);
}

/* The request lies in the caller's frame, so that a jump leaves it as it was. */
static void build_while_memory_lasts(Request *request) {
    if (!setjmp(request->arena.exhausted)) {
        build(request);
    } else {
        set_outcome(request->lookup, CLFARM_UNSUPPORTED, NO_MEMORY);
        request->error = CL_OUT_OF_HOST_MEMORY;
    }
}

cl_program clfarm_build_with_lookup(cl_context context, cl_device_id device, const char *source,
                                    const char *options, const char *folder, clfarm_lookup *lookup,
                                    cl_int *error) {
    clfarm_lookup unused;
    Request request;
    memset(&request, 0, sizeof request);
    request.context = context;
    request.device = device;
    request.source = source;
    request.options = options ? options : "";
    request.folder = folder;
    request.lookup = lookup ? lookup : &unused;
    request.error = !context  ? CL_INVALID_CONTEXT
                    : !device ? CL_INVALID_DEVICE
                    : !source ? CL_INVALID_VALUE
                              : CL_SUCCESS;
    set_outcome(request.lookup, CLFARM_UNSUPPORTED,
                "the context, the device or the source is NULL");
    if (!request.error) build_while_memory_lasts(&request);
    clfarm_free_since(&request.arena, NULL);
    if (error) *error = request.error;
    return request.program;
}

cl_program clfarm_build(cl_context context, cl_device_id device, const char *source,
                        const char *options, const char *folder, cl_int *error) {
    return clfarm_build_with_lookup(context, device, source, options, folder, NULL, error);
}
