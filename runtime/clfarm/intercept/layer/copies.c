/* Binaries that the application takes from its programs, and the programs that it makes of them.
 *
 * `clfarm run` joins the two by their bytes, so a copy is loaded and counted as its original is. */
#include <stdlib.h>
#include <string.h>

#include "serving.h"

enum { GENERIC_CODES = 2 }; /* Where they begin in a reply. */

static void add_binaries(Channel *channel, uint32_t count, const size_t *sizes,
                         const unsigned char **binaries) {
    for (uint32_t i = 0; i < count; i++) {
        Field *field = add_room(channel, binaries[i] ? sizes[i] : 0);
        if (field && binaries[i]) memcpy(field->data, binaries[i], sizes[i]);
    }
}

void note_binaries_taken(Program handle, size_t room, const unsigned char **binaries) {
    size_t sizes[MOST_DEVICES], size;
    if (!recording || next.GetProgramInfo(handle, PROGRAM_BINARY_SIZES, sizeof sizes, sizes, &size))
        return;
    Channel channel = open_for_thread("taken");
    ask(&channel);
    if (replied(&channel, "send", 0) && size / sizeof *sizes <= room / sizeof *binaries) {
        add_number(&channel, (uintptr_t)handle);
        add_binaries(&channel, (uint32_t)(size / sizeof *sizes), sizes, binaries);
        ask(&channel);
    }
    channel_close(&channel);
}

/* Put generic code in place of the binaries that have some, and return the binaries for queries. */
static Served *exchange(const Build *copy, const Field *generic, size_t *sizes,
                        const unsigned char **binaries) {
    bool any = false, whole = true;
    for (uint32_t i = 0; i < copy->count; i++) any |= generic[i].size > 0;
    Served *given = any ? calloc(1, sizeof *given) : NULL;
    if (!given) return NULL;
    given->count = copy->count;
    for (uint32_t i = 0; i < copy->count; i++) {
        given->devices[i] = copy->devices[i], given->sizes[i] = sizes[i];
        whole &= (given->binaries[i] = malloc(sizes[i])) != NULL;
        if (whole) memcpy(given->binaries[i], binaries[i], sizes[i]);
    }
    if (!whole) return free_served(given), NULL;
    for (uint32_t i = 0; i < copy->count; i++)
        if (generic[i].size)
            binaries[i] = (unsigned char *)generic[i].data, sizes[i] = generic[i].size;
    return given;
}

static Program create_with_binary(Context context, uint32_t count, const Device *devices,
                                  const size_t *given_sizes, const unsigned char **given_binaries,
                                  Status *statuses, Status *status) {
    if (!count || count > MOST_DEVICES || !devices || !devices[0] || !given_sizes ||
        !given_binaries)
        return next.CreateProgramWithBinary(context, count, devices, given_sizes, given_binaries,
                                            statuses, status);
    Build copy = {.count = count};
    size_t sizes[MOST_DEVICES];
    const unsigned char *binaries[MOST_DEVICES];
    for (uint32_t i = 0; i < count; i++)
        copy.devices[i] = devices[i], sizes[i] = given_sizes[i], binaries[i] = given_binaries[i];
    Channel channel = open_for_thread("copy");
    ask(&channel);
    if (replied(&channel, "send", 0)) {
        add_environment(&channel);
        add_platform_name(&channel, devices[0]);
        add_binaries(&channel, count, sizes, binaries);
        ask(&channel);
    }
    bool answered = replied(&channel, "load", 1 + count);
    Served *given =
        answered ? exchange(&copy, channel.reply.fields + GENERIC_CODES, sizes, binaries) : NULL;
    Program handle =
        next.CreateProgramWithBinary(context, count, devices, sizes, binaries, statuses, status);
    if (handle && (copy.program = track(handle, false))) copy.program->given = given;
    else if (given) free_served(given);
    if (answered) {
        keep_token(&channel, &copy);
        add_number(&channel, (uintptr_t)handle);
        ask(&channel);
    }
    channel_close(&channel);
    return handle;
}

void intercept_copies(Calls *calls) { calls->CreateProgramWithBinary = create_with_binary; }
