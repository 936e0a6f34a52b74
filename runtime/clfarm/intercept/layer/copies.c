/* Binaries that the application takes from its programs, and the programs that it makes of them.
 *
 * `clfarm run` joins the two by their bytes, so a copy's launches count as the original's. */
#include <string.h>

#include "describe.h"

static void send_binaries(const char *kind, Program handle, Device device, uint32_t count,
                          const size_t *sizes, const unsigned char **binaries) {
    Channel channel = open_for_thread(kind);
    ask(&channel);
    if (replied(&channel, "send", 0)) {
        add_number(&channel, (uintptr_t)handle);
        if (device) add_platform_name(&channel, device);
        for (uint32_t i = 0; i < count; i++) {
            Field *field = binaries[i] ? add_room(&channel, sizes[i]) : NULL;
            if (field) memcpy(field->data, binaries[i], sizes[i]);
        }
        ask(&channel);
    }
    channel_close(&channel);
}

void note_binaries_taken(Program handle, size_t room, const unsigned char **binaries) {
    size_t sizes[MOST_DEVICES], size;
    if (recording && !next.GetProgramInfo(handle, PROGRAM_BINARY_SIZES, sizeof sizes, sizes, &size))
        if (size / sizeof *sizes <= room / sizeof *binaries)
            send_binaries("taken", handle, NULL, (uint32_t)(size / sizeof *sizes), sizes, binaries);
}

static Program create_with_binary(Context context, uint32_t count, const Device *devices,
                                  const size_t *sizes, const unsigned char **binaries,
                                  Status *statuses, Status *status) {
    Program handle =
        next.CreateProgramWithBinary(context, count, devices, sizes, binaries, statuses, status);
    if (handle && count && track(handle, false))
        send_binaries("copy", handle, devices[0], count, sizes, binaries);
    return handle;
}

void intercept_copies(Calls *calls) { calls->CreateProgramWithBinary = create_with_binary; }
