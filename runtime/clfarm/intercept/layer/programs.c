#include "programs.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "wire.h"

/* Never held during a call to the driver, whose callbacks may come back into the layer. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Tracked *newest;

void lock_programs(void) { pthread_mutex_lock(&lock); }
void unlock_programs(void) { pthread_mutex_unlock(&lock); }

Program built_one(Tracked *program, Program handle) {
    Served *served = program ? program->served : NULL;
    return served && served->stand_in ? served->stand_in : handle;
}

Tracked *hold(Program handle) {
    lock_programs();
    Tracked *program = newest;
    while (program && program->handle != handle && built_one(program, program->handle) != handle)
        program = program->older;
    if (program) program->holds++;
    unlock_programs();
    return program;
}

Tracked *hold_by_kernel(Kernel kernel) {
    Program owner;
    return next.GetKernelInfo(kernel, KERNEL_PROGRAM, sizeof owner, &owner, NULL) ? NULL
                                                                                  : hold(owner);
}

void free_served(Served *served) {
    if (served->stand_in) next.ReleaseProgram(served->stand_in);
    for (uint32_t i = 0; i < served->count; i++) free(served->logs[i]), free(served->binaries[i]);
    free(served->options);
    free(served->interface);
    free(served);
}

static void forget_launches(Tracked *program) {
    for (Launch *launch; (launch = program->launches); free(launch))
        program->launches = launch->older;
}

void let_go(Tracked *program) {
    if (!program) return;
    lock_programs();
    bool last = --program->holds == 0;
    if (last) {
        Tracked **link = &newest;
        while (*link != program) link = &(*link)->older;
        *link = program->older;
    }
    unlock_programs();
    if (!last) return;
    for (Served *served; (served = program->history); free_served(served))
        program->history = served->older;
    if (program->given) free_served(program->given);
    forget_launches(program);
    next.ReleaseProgram(program->handle);
    free(program);
}

void set_served(Tracked *program, Served *served) {
    lock_programs();
    if (served) {
        served->older = program->history;
        program->history = served;
    }
    program->served = served;
    program->enough_launches = false;
    forget_launches(program);
    unlock_programs();
}

int position(Device device, const Device *devices, uint32_t count) {
    while (device) {
        for (uint32_t i = 0; i < count; i++)
            if (devices[i] == device) return (int)i;
        /* PoCL 3.1 lists whole devices for a program in a context of their parts. */
        if (next.GetDeviceInfo(device, DEVICE_PARENT_DEVICE, sizeof device, &device, NULL)) break;
    }
    return -1;
}

uint32_t devices_of(Program handle, Device devices[MOST_DEVICES]) {
    size_t size;
    if (next.GetProgramInfo(handle, PROGRAM_DEVICES, 0, NULL, &size)) return 0;
    if (size > MOST_DEVICES * sizeof(Device)) return 0;
    if (next.GetProgramInfo(handle, PROGRAM_DEVICES, size, devices, NULL)) return 0;
    return (uint32_t)(size / sizeof(Device));
}

Tracked *track(Program handle, bool has_source) {
    Tracked *program = malloc(sizeof *program);
    if (!program) return NULL;
    /* A stand-in's kernels do not keep the application's handle alive, so the layer does. */
    next.RetainProgram(handle);
    lock_programs();
    *program = (Tracked){.handle = handle, .has_source = has_source, .holds = 1, .older = newest};
    newest = program;
    unlock_programs();
    return program;
}

/* The compatibility check asks the compiler for its macros with such a source. */
static bool is_macro_probe(const char *text, size_t length) {
    static const char START[] = "#define clfarm_quote";
    return (!length || length >= sizeof START) && text && !strncmp(text, START, sizeof START - 1);
}

static Program create_with_source(Context context, uint32_t count, const char **strings,
                                  const size_t *lengths, Status *status) {
    Program handle = next.CreateProgramWithSource(context, count, strings, lengths, status);
    if (handle && !is_macro_probe(strings[0], lengths ? lengths[0] : 0)) track(handle, true);
    return handle;
}

static Program create_with_il(Context context, const void *il, size_t size, Status *status) {
    say_passed("a program given as SPIR-V");
    return next.CreateProgramWithIL(context, il, size, status);
}

static Status retain(Program handle) {
    Tracked *program = hold(handle);
    Status status = next.RetainProgram(handle);
    if (status != SUCCESS) let_go(program);
    return status;
}

static Status release(Program handle) {
    Tracked *program = hold(handle);
    Status status = next.ReleaseProgram(handle);
    if (status == SUCCESS) let_go(program);
    let_go(program);
    return status;
}

void intercept_programs(Calls *calls) {
    calls->CreateProgramWithSource = create_with_source;
    calls->CreateProgramWithIL = create_with_il;
    calls->RetainProgram = retain;
    calls->ReleaseProgram = release;
}
