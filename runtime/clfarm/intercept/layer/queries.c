/* Queries of a served program, answered as if it had been built from its source. */
#include <string.h>

#include "interface.h"

static Status reference_count(Tracked *program, size_t room, void *out, size_t *size_out) {
    /* Some drivers count a program's kernels, and those may belong to the stand-in. */
    Program both[] = {program->handle, built_one(program, NULL)};
    uint32_t total = 0;
    for (int i = 0; i < 2 && both[i]; i++) {
        uint32_t count;
        Status status =
            next.GetProgramInfo(both[i], PROGRAM_REFERENCE_COUNT, sizeof count, &count, NULL);
        if (status != SUCCESS) return status;
        total += count - 1; /* Less the layer's own. */
    }
    /* A served link is its own stand-in, and has been counted twice. */
    if (both[0] == both[1]) total = total / 2 - 1;
    return answer(&total, sizeof total, room, out, size_out);
}

/* The binaries as they came, by the program's devices. The stand-in is not asked, since PoCL would
 * first compile every kernel that its binary leaves out, or abort if it runs generic code. */
static Status binaries(Program handle, const Served *served, Name name, size_t room, void *out,
                       size_t *size_out) {
    Device all[MOST_DEVICES];
    uint32_t total = devices_of(handle, all);
    size_t size = total * (name == PROGRAM_BINARIES ? sizeof(void *) : sizeof(size_t));
    if (out && room < size) return INVALID_VALUE;
    if (size_out) *size_out = size;
    for (uint32_t i = 0; out && i < total; i++) {
        int at = position(all[i], served->devices, served->count);
        if (name == PROGRAM_BINARY_SIZES)
            ((size_t *)out)[i] = at < 0 ? 0 : served->sizes[at];
        else if (at >= 0 && ((void **)out)[i])
            memcpy(((void **)out)[i], served->binaries[at], served->sizes[at]);
    }
    return SUCCESS;
}

static bool is_of_source(Name name) {
    return name == PROGRAM_CONTEXT || name == PROGRAM_NUM_DEVICES || name == PROGRAM_DEVICES ||
           name == PROGRAM_SOURCE || name == PROGRAM_IL;
}

static Status program_info(Program handle, Name name, size_t room, void *out, size_t *size_out) {
    Tracked *program = is_of_source(name) ? NULL : hold(handle);
    Served *served = program ? program->served : NULL;
    bool of_binaries = name == PROGRAM_BINARIES || name == PROGRAM_BINARY_SIZES;
    Status status;
    if (program && name == PROGRAM_REFERENCE_COUNT)
        status = reference_count(program, room, out, size_out);
    else if (served && served->stand_in && of_binaries)
        status = binaries(handle, served, name, room, out, size_out);
    else if (program && program->given && of_binaries)
        status = binaries(handle, program->given, name, room, out, size_out);
    else if (name != PROGRAM_KERNEL_NAMES ||
             !answer_kernel_names(served, room, out, size_out, &status))
        status = next.GetProgramInfo(built_one(program, handle), name, room, out, size_out);
    bool from_driver = program && !served && !program->given;
    if (from_driver && name == PROGRAM_BINARIES && out && status == SUCCESS)
        note_binaries_taken(handle, room, out);
    let_go(program);
    return status;
}

static Status build_info(Program handle, Device device, Name name, size_t room, void *out,
                         size_t *size_out) {
    Tracked *program = hold(handle);
    Served *served = program ? program->served : NULL;
    int at = served ? position(device, served->devices, served->count) : -1;
    const int32_t outcome = served && served->stand_in ? BUILD_SUCCESS : BUILD_ERROR;
    Status status;
    if (at >= 0 && name == PROGRAM_BUILD_OPTIONS)
        status = answer_text(served->options, room, out, size_out);
    else if (at >= 0 && name == PROGRAM_BUILD_LOG)
        status = answer_text(served->logs[at], room, out, size_out);
    else if (at >= 0 && name == PROGRAM_BUILD_STATUS)
        status = answer(&outcome, sizeof outcome, room, out, size_out);
    else if (at >= 0 && name == PROGRAM_BINARY_TYPE && served->stand_in)
        status = answer(&served->binary_type, sizeof served->binary_type, room, out, size_out);
    else
        status = next.GetProgramBuildInfo(at >= 0 && served->stand_in ? served->stand_in : handle,
                                          device, name, room, out, size_out);
    let_go(program);
    return status;
}

void intercept_queries(Calls *calls) {
    calls->GetProgramInfo = program_info;
    calls->GetProgramBuildInfo = build_info;
}
