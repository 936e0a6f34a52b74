/* Queries of a served program, answered as if it had been built from its source. */
#include <string.h>

#include "programs.h"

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
    return answer(&total, sizeof total, room, out, size_out);
}

/* Binaries and their sizes are listed by the program's devices, of which the stand-in may have
 * only some, and in another order. */
static Status binaries(Program handle, Program stand_in, Name name, size_t room, void *out,
                       size_t *size_out) {
    Device all[MOST_DEVICES], own[MOST_DEVICES];
    uint32_t total = devices_of(handle, all), count = devices_of(stand_in, own);
    size_t size = total * (name == PROGRAM_BINARIES ? sizeof(void *) : sizeof(size_t));
    if (out && room < size) return INVALID_VALUE;
    if (size_out) *size_out = size;
    if (!out) return SUCCESS;
    if (name == PROGRAM_BINARIES) {
        void *places[MOST_DEVICES];
        for (uint32_t i = 0; i < count; i++) {
            int at = position(own[i], all, total);
            places[i] = at < 0 ? NULL : ((void **)out)[at];
        }
        return next.GetProgramInfo(stand_in, name, count * sizeof *places, places, NULL);
    }
    size_t sizes[MOST_DEVICES];
    Status status = next.GetProgramInfo(stand_in, name, count * sizeof *sizes, sizes, NULL);
    for (uint32_t i = 0; status == SUCCESS && i < total; i++) {
        int at = position(all[i], own, count);
        ((size_t *)out)[i] = at < 0 ? 0 : sizes[at];
    }
    return status;
}

static bool is_of_source(Name name) {
    return name == PROGRAM_CONTEXT || name == PROGRAM_NUM_DEVICES || name == PROGRAM_DEVICES ||
           name == PROGRAM_SOURCE || name == PROGRAM_IL;
}

static Status program_info(Program handle, Name name, size_t room, void *out, size_t *size_out) {
    Tracked *program = is_of_source(name) ? NULL : hold(handle);
    Program built = built_one(program, handle);
    Status status;
    if (program && name == PROGRAM_REFERENCE_COUNT)
        status = reference_count(program, room, out, size_out);
    else if (built != handle && (name == PROGRAM_BINARIES || name == PROGRAM_BINARY_SIZES))
        status = binaries(handle, built, name, room, out, size_out);
    else
        status = next.GetProgramInfo(built, name, room, out, size_out);
    let_go(program);
    return status;
}

static Status answer_text(const char *text, size_t room, void *out, size_t *size_out) {
    return answer(text, strlen(text) + 1, room, out, size_out);
}

static Status build_info(Program handle, Device device, Name name, size_t room, void *out,
                         size_t *size_out) {
    Tracked *program = hold(handle);
    Served *served = program ? program->served : NULL;
    int at = served ? position(device, served->devices, served->count) : -1;
    const int32_t refused = BUILD_ERROR;
    Status status;
    if (at >= 0 && name == PROGRAM_BUILD_OPTIONS)
        status = answer_text(served->options, room, out, size_out);
    else if (at >= 0 && name == PROGRAM_BUILD_LOG)
        status = answer_text(served->logs[at], room, out, size_out);
    else if (at >= 0 && name == PROGRAM_BUILD_STATUS && !served->stand_in)
        status = answer(&refused, sizeof refused, room, out, size_out);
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
