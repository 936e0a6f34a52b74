/* Building: from binaries where `clfarm run` has them, and otherwise exactly as was asked. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "describe.h"

/* Fill in the devices, and take the program for this build. False leaves the call to the driver,
 * which knows best how to reject it. */
static bool begin(Build *build, uint32_t count, const Device *devices) {
    Tracked *program = build->program;
    Device all[MOST_DEVICES];
    uint32_t total = devices_of(program->handle, all);
    if (!total || !count != !devices || count > total) return false;
    build->count = count ? count : total;
    memcpy(build->devices, count ? devices : all, build->count * sizeof(Device));
    uint64_t named = 0;
    for (uint32_t i = 0; i < build->count; i++) {
        int at = position(build->devices[i], all, total);
        if (at < 0 || named >> at & 1) return false;
        named |= (uint64_t)1 << at;
    }
    lock_programs();
    bool free_to_build = !program->building && !program->kernels;
    if (free_to_build) {
        /* One stand-in cannot also hold what an earlier build made for other devices. */
        if (program->built_for & ~named) build->obstacle = "it was built before, for other devices";
        program->built_for |= named;
        program->building = true;
    }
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

/* The logs are every `step`th field from `log` on. */
static Served *new_served(const Build *build, const Field *log, size_t step) {
    Served *served = calloc(1, sizeof *served);
    if (!served) return NULL;
    bool whole = (served->options = strdup(build->options ? build->options : ""));
    served->count = build->count;
    for (uint32_t i = 0; i < build->count; i++) {
        served->devices[i] = build->devices[i];
        whole &= (served->logs[i] = strdup(log[i * step].data)) != NULL;
    }
    if (whole) return served;
    free_served(served);
    return NULL;
}

/* `pairs` holds a log and a binary for each device. The binaries are taken from it.
 * A build with no options at all loads with none, as drivers then keep the argument names. */
static Status load(const Build *build, const char *options, Field *pairs) {
    Served *served = new_served(build, pairs, 2);
    if (!served) return OUT_OF_HOST_MEMORY;
    for (uint32_t i = 0; i < build->count; i++) {
        Field *binary = &pairs[2 * i + 1];
        served->sizes[i] = binary->size;
        served->binaries[i] = (unsigned char *)binary->data;
        *binary = (Field){0};
    }
    const unsigned char **binaries = (const unsigned char **)served->binaries;
    Context context;
    Status status = next.GetProgramInfo(build->program->handle, PROGRAM_CONTEXT, sizeof context,
                                        &context, NULL);
    if (status == SUCCESS)
        served->stand_in = next.CreateProgramWithBinary(context, build->count, build->devices,
                                                        served->sizes, binaries, NULL, &status);
    if (status == SUCCESS)
        status = next.BuildProgram(served->stand_in, build->count, build->devices,
                                   build->options ? options : NULL, NULL, NULL);
    if (status == SUCCESS) set_served(build->program, served);
    else free_served(served);
    return status;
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
    if (count)
        next.BuildProgram(build->program->handle, count, others, served->options, NULL, NULL);
}

static void tell(Channel *channel, const char *outcome, const Build *build) {
    add_text(channel, outcome);
    add_number(channel, (uintptr_t)build->program->handle);
    ask(channel);
}

/* Whether the layer has answered the build itself, with this status. */
static bool serve(Channel *channel, const Build *build, Status *status) {
    describe_build(channel, build);
    ask(channel);
    if (replied(channel, "load", 1 + 2 * build->count)) {
        Field *fields = channel->reply.fields;
        if ((*status = load(build, fields[1].data, fields + 2)) == SUCCESS) {
            tell(channel, "loaded", build);
            return true;
        }
        char why[32];
        snprintf(why, sizeof why, "error %d", (int)*status);
        add_text(channel, "rejected");
        add_text(channel, why);
        ask(channel);
    }
    if (!replied(channel, "refuse", 1)) return false;
    set_served(build->program, new_served(build, channel->reply.fields + 1, 0));
    *status = BUILD_PROGRAM_FAILURE;
    return true;
}

static Status build_program(Program handle, uint32_t count, const Device *devices,
                            const char *options, Notify notify, void *data) {
    Build build = {.program = hold(handle), .options = options, .obstacle = ""};
    Status status = INVALID_OPERATION;
    if (!build.program || (data && !notify) || !begin(&build, count, devices)) {
        if (!build.program || !has_served_kernels(build.program))
            status = next.BuildProgram(handle, count, devices, options, notify, data);
        let_go(build.program);
        return status;
    }
    Channel channel = channel_open("layer");
    bool owes_callback = serve(&channel, &build, &status);
    if (!owes_callback) {
        hand_back(&build);
        /* A recording needs the outcome, which a driver with a callback may leave for later. */
        owes_callback = recording && replied(&channel, "compile", 0);
        if (!owes_callback) end(&build);
        status = next.BuildProgram(handle, count, devices, options, owes_callback ? NULL : notify,
                                   owes_callback ? NULL : data);
        bool failed = status == BUILD_PROGRAM_FAILURE || status == INVALID_BUILD_OPTIONS;
        if (replied(&channel, "compile", 0))
            tell(&channel, status == SUCCESS ? "built" : failed ? "failed" : "", &build);
    }
    channel_close(&channel);
    if (owes_callback) end(&build);
    if (owes_callback && notify) notify(handle, data);
    let_go(build.program);
    return status;
}

static Status compile_program(Program handle, uint32_t count, const Device *devices,
                              const char *options, uint32_t header_count, const Program *headers,
                              const char **names, Notify notify, void *data) {
    Build build = {.program = hold(handle)};
    Status status = INVALID_OPERATION;
    say_passed("a separate compile and link");
    if (build.program && begin(&build, count, devices)) {
        hand_back(&build);
        end(&build);
    }
    if (!build.program || !has_served_kernels(build.program))
        status = next.CompileProgram(handle, count, devices, options, header_count, headers, names,
                                     notify, data);
    let_go(build.program);
    return status;
}

void intercept_builds(Calls *calls) {
    calls->BuildProgram = build_program;
    calls->CompileProgram = compile_program;
}
