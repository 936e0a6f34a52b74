/* Building and compiling: from binaries where `clfarm run` has them, or exactly as was asked. */
#include "serving.h"

/* Take the program for this build. False leaves the call to the driver. */
static bool begin(Build *build, uint32_t count, const Device *devices) {
    Tracked *program = build->program;
    uint64_t named = choose_devices(build, program->handle, count, devices);
    lock_programs();
    bool free_to_build = named && !program->building && !program->kernels;
    if (free_to_build) {
        /* One stand-in cannot also hold what an earlier build made for other devices. */
        if (program->built_for & ~named)
            build->obstacle = "the application built this program before, for other devices";
        program->built_for |= named;
        program->building = true;
    }
    *program->token = '\0';
    unlock_programs();
    return free_to_build;
}

static void end(Build *build) {
    lock_programs();
    build->program->building = false;
    unlock_programs();
}

/* The driver cannot see the stand-in's kernels, which forbid another build. */
static bool has_served_kernels(Tracked *program) {
    lock_programs();
    bool has = program->served && program->kernels;
    unlock_programs();
    return has;
}

/* Give the program back to the driver, with what the stand-in holds for devices that this
 * build leaves alone. */
static void hand_back(const Build *build) {
    Served *served = build->program->served;
    set_served(build->program, NULL);
    if (!served || !served->stand_in) return;
    Device others[MOST_DEVICES];
    uint32_t count = 0;
    for (uint32_t i = 0; i < served->count; i++)
        if (position(served->devices[i], build->devices, build->count) < 0)
            others[count++] = served->devices[i];
    if (count && served->binary_type == PROGRAM_BINARY_TYPE_EXECUTABLE)
        next.BuildProgram(build->program->handle, count, others, served->options, NULL, NULL);
}

static Status pass_on(const Build *build, Program handle, uint32_t count, const Device *devices,
                      Notify notify, void *data) {
    if (build->kind == BUILD)
        return next.BuildProgram(handle, count, devices, build->options, notify, data);
    return next.CompileProgram(handle, count, devices, build->options, build->part_count,
                               build->parts, build->header_names, notify, data);
}

static bool has_headers_in_order(const Build *build) {
    if (!build->part_count) return !build->parts && !build->header_names;
    for (uint32_t i = 0; i < build->part_count; i++)
        if (!build->parts || !build->header_names || !build->parts[i] || !build->header_names[i])
            return false;
    return true;
}

/* PoCL builds a link from source again, to no effect, but aborts on a built binary. */
static bool is_served_link(Tracked *program) {
    Served *served = program && !program->has_source ? program->served : NULL;
    return served && served->stand_in && served->binary_type == PROGRAM_BINARY_TYPE_EXECUTABLE;
}

static Status obtain(Build *build, Program handle, uint32_t count, const Device *devices,
                     Notify notify, void *data) {
    Tracked *program = build->program = hold(handle);
    Status status = SUCCESS;
    bool has_source = program && program->has_source;
    if (!has_source || (data && !notify) || !has_headers_in_order(build) ||
        !begin(build, count, devices)) {
        if (program && has_served_kernels(program)) {
            status = INVALID_OPERATION;
        } else if (build->kind == BUILD && is_served_link(program)) {
            if (notify) notify(handle, data);
        } else {
            status = pass_on(build, handle, count, devices, notify, data);
        }
        if (has_source && status == SUCCESS)
            say_passed("a build with invalid arguments, too many devices or a program in use");
        let_go(program);
        return status;
    }
    Channel channel = open_for_thread("layer");
    bool owes_callback = serve(&channel, build, &status);
    if (!owes_callback) {
        hand_back(build);
        keep_token(&channel, build);
        /* A driver with a callback may leave the outcome for later. */
        owes_callback = recording && awaits_outcome(&channel);
        if (!owes_callback) end(build);
        status = pass_on(build, handle, count, devices, owes_callback ? NULL : notify,
                         owes_callback ? NULL : data);
        tell_outcome(&channel, build, status);
    }
    channel_close(&channel);
    if (owes_callback) end(build);
    if (owes_callback && notify) notify(handle, data);
    let_go(program);
    return status;
}

static Status build_program(Program handle, uint32_t count, const Device *devices,
                            const char *options, Notify notify, void *data) {
    Build build = {.kind = BUILD, .options = options, .obstacle = ""};
    return obtain(&build, handle, count, devices, notify, data);
}

static Status compile_program(Program handle, uint32_t count, const Device *devices,
                              const char *options, uint32_t header_count, const Program *headers,
                              const char **names, Notify notify, void *data) {
    Build build = {.kind = COMPILE, .options = options, .obstacle = "",
                   .part_count = header_count, .parts = headers, .header_names = names};
    return obtain(&build, handle, count, devices, notify, data);
}

void intercept_builds(Calls *calls) {
    calls->BuildProgram = build_program;
    calls->CompileProgram = compile_program;
}
