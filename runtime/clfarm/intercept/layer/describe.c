#define _GNU_SOURCE
#include "describe.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The answer to a query for text, without its terminator. */
#define ADD_INFO(channel, query, object, name)                                               \
    do {                                                                                     \
        size_t size = 0;                                                                     \
        Field *field = query(object, name, 0, NULL, &size) ? NULL : add_room(channel, size); \
        if (!field || query(object, name, size, field->data, NULL)) channel_fail(channel);   \
        else if (size && !field->data[size - 1]) field->size--;                              \
    } while (0)

static void add_device(Channel *channel, Device device) {
    Platform platform;
    uint64_t type;
    if (next.GetDeviceInfo(device, DEVICE_PLATFORM, sizeof platform, &platform, NULL) ||
        next.GetDeviceInfo(device, DEVICE_TYPE, sizeof type, &type, NULL)) {
        channel_fail(channel);
        return;
    }
    ADD_INFO(channel, next.GetPlatformInfo, platform, PLATFORM_NAME);
    ADD_INFO(channel, next.GetPlatformInfo, platform, PLATFORM_VERSION);
    ADD_INFO(channel, next.GetDeviceInfo, device, DEVICE_VENDOR);
    ADD_INFO(channel, next.GetDeviceInfo, device, DEVICE_NAME);
    ADD_INFO(channel, next.GetDeviceInfo, device, DEVICE_VERSION);
    ADD_INFO(channel, next.GetDeviceInfo, device, DRIVER_VERSION);
    add_number(channel, type);
}

/* As it is now, since an application may set a driver's variables for itself. */
static void add_environment(Channel *channel) {
    size_t size = 0;
    for (char **entry = environ; entry && *entry; entry++) size += strlen(*entry) + 1;
    Field *field = add_room(channel, size);
    size_t used = 0;
    for (char **entry = environ; field && entry && *entry; entry++) {
        size_t length = strlen(*entry) + 1;
        if (length > size - used) break;
        memcpy(field->data + used, *entry, length);
        used += length;
    }
}

void describe_build(Channel *channel, const Build *build) {
    add_number(channel, (uintptr_t)pthread_self());
    char *folder = getcwd(NULL, 0);
    add_text(channel, folder ? folder : "");
    free(folder);
    add_environment(channel);
    ADD_INFO(channel, next.GetProgramInfo, build->program->handle, PROGRAM_SOURCE);
    add_text(channel, build->options ? build->options : "");
    add_text(channel, build->obstacle);
    for (uint32_t i = 0; i < build->count; i++) add_device(channel, build->devices[i]);
}
