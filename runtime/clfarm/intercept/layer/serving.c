#include "clfarm_lookup.h"

#include "gpu_details.h"
#include "serving.h"
#include "standalone.h"

/* The places in a reply. */
enum { TOKEN = 1, INTERFACE = 2, DEVICES = 3, WHY = 1 };
enum { LOG, BINARY, GENERIC_CODE, PER_DEVICE };
/* A status of the layer's own, as OpenCL's are never positive. */
enum { RECOMPILED = 1 };

static const Status FAILURES[] = {BUILD_PROGRAM_FAILURE, COMPILE_PROGRAM_FAILURE,
                                  LINK_PROGRAM_FAILURE};
static const Status BAD_OPTIONS[] = {INVALID_BUILD_OPTIONS, INVALID_COMPILER_OPTIONS,
                                     INVALID_LINKER_OPTIONS};

static uint32_t binary_type(const Build *build) {
    if (build->kind == COMPILE) return PROGRAM_BINARY_TYPE_COMPILED_OBJECT;
    const char *link_options = build->kind == LINK && build->options ? build->options : "";
    bool library = strstr(link_options, "-create-library");
    return library ? PROGRAM_BINARY_TYPE_LIBRARY : PROGRAM_BINARY_TYPE_EXECUTABLE;
}

/* The logs are every `step`th field from `log` on. */
static Served *new_served(const Build *build, const Field *log, size_t step) {
    Served *served = calloc(1, sizeof *served);
    if (!served) return NULL;
    bool whole = (served->options = strdup(build->options ? build->options : ""));
    served->binary_type = binary_type(build);
    served->count = build->count;
    for (uint32_t i = 0; i < build->count; i++) {
        served->devices[i] = build->devices[i];
        whole &= (served->logs[i] = strdup(log[i * step].data)) != NULL;
    }
    if (whole) return served;
    free_served(served);
    return NULL;
}

static char *take(Field *field) {
    char *data = field->data;
    *field = (Field){0};
    return data;
}

/* The stand-in gets the application's options, since some act only at a launch. */
static Status load(Build *build, Field *reply) {
    Served *served = new_served(build, reply + DEVICES + LOG, PER_DEVICE);
    if (!served) return OUT_OF_HOST_MEMORY;
    served->interface = take(reply + INTERFACE);
    const unsigned char *codes[MOST_DEVICES];
    size_t sizes[MOST_DEVICES];
    for (uint32_t i = 0; i < build->count; i++) {
        Field *own = reply + DEVICES + PER_DEVICE * i;
        const Field *loaded = own + (own[GENERIC_CODE].size ? GENERIC_CODE : BINARY);
        codes[i] = (unsigned char *)loaded->data, sizes[i] = loaded->size;
        served->sizes[i] = own[BINARY].size;
        served->binaries[i] = (unsigned char *)take(own + BINARY);
    }
    Status status;
    served->stand_in = next.CreateProgramWithBinary(build->context, build->count, build->devices,
                                                    sizes, codes, NULL, &status);
    if (status == SUCCESS && served->binary_type == PROGRAM_BINARY_TYPE_EXECUTABLE)
        status = next.BuildProgram(served->stand_in, build->count, build->devices, build->options,
                                   NULL, NULL);
    for (uint32_t i = 0; i < build->count && status == SUCCESS; i++)
        if (was_recompiled(served->stand_in, build->devices[i])) status = RECOMPILED;
    if (status == SUCCESS && build->kind == LINK) {
        /* A link has no handle of the application's, so the application gets the stand-in. */
        if ((build->program = track(served->stand_in, false))) next.RetainProgram(served->stand_in);
        else status = OUT_OF_HOST_MEMORY;
    }
    if (status == SUCCESS) set_served(build->program, served);
    else free_served(served);
    return status;
}

static void tell(Channel *channel, const char *outcome, const Build *build) {
    add_text(channel, outcome);
    add_number(channel, build->program ? (uintptr_t)build->program->handle : 0);
    ask(channel);
}

bool load_reply(Channel *channel, Build *build, Status *status, char why[WHY_SIZE]) {
    *status = load(build, channel->reply.fields);
    if (*status == SUCCESS) keep_token(channel, build);
    else if (*status == RECOMPILED) snprintf(why, WHY_SIZE, "%s", OTHER_CHIP);
    else snprintf(why, WHY_SIZE, "error %d", (int)*status);
    return *status == SUCCESS;
}

bool refuse_if_told(const Channel *channel, Build *build, Status *status) {
    if (!replied(channel, "refuse", 1)) return false;
    if (build->program)
        set_served(build->program, new_served(build, channel->reply.fields + WHY, 0));
    *status = FAILURES[build->kind];
    return true;
}

bool serve(Channel *channel, Build *build, Status *status) {
    if (!getenv(SOCKET_VARIABLE)) return serve_from_folders(channel, build, status);
    describe_build(channel, build);
    ask(channel);
    if (replied(channel, "load", 2 + PER_DEVICE * build->count)) {
        char why[WHY_SIZE];
        if (load_reply(channel, build, status, why)) {
            tell(channel, "loaded", build);
            return true;
        }
        add_text(channel, "rejected");
        add_text(channel, why);
        ask(channel);
    }
    return refuse_if_told(channel, build, status);
}

bool awaits_outcome(const Channel *channel) { return replied(channel, "compile", 1); }

void keep_token(const Channel *channel, const Build *build) {
    if (!build->program) return;
    uint64_t named =
        choose_devices(&(Build){0}, build->program->handle, build->count, build->devices);
    lock_programs();
    const char *token = channel->reply.count > TOKEN ? channel->reply.fields[TOKEN].data : "";
    snprintf(build->program->token, TOKEN_SIZE, "%s", token);
    build->program->token_for = named;
    unlock_programs();
}

void tell_outcome(Channel *channel, const Build *build, Status status) {
    bool failed = status == FAILURES[build->kind] || status == BAD_OPTIONS[build->kind] ||
                  status == BUILD_PROGRAM_FAILURE || status == INVALID_BUILD_OPTIONS;
    if (awaits_outcome(channel))
        tell(channel, status == SUCCESS ? "built" : failed ? "failed" : "", build);
}
