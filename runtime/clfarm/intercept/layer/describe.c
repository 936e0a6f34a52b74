#define _GNU_SOURCE
#include "describe.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu_details.h"

const char *const KIND_NAMES[] = {"build", "compile", "link"};

uint64_t choose_devices(Build *build, Program handle, uint32_t count, const Device *devices) {
    Device all[MOST_DEVICES];
    uint32_t total = devices_of(handle, all);
    if (!count != !devices ||
        next.GetProgramInfo(handle, PROGRAM_CONTEXT, sizeof(Context), &build->context, NULL))
        return 0;
    if (!count) count = total, devices = all;
    uint64_t named = 0;
    for (uint32_t i = 0; i < count; i++) {
        int at = position(devices[i], all, total);
        if (at < 0) return 0;
        /* PoCL 3.1 builds once for all the parts of a device. */
        if (!(named >> at & 1)) build->devices[build->count++] = all[at];
        named |= (uint64_t)1 << at;
    }
    return named;
}

void add_platform_name(Channel *channel, Device device) {
    Platform platform;
    if (next.GetDeviceInfo(device, DEVICE_PLATFORM, sizeof platform, &platform, NULL))
        channel_fail(channel);
    else
        ADD_INFO(channel, next.GetPlatformInfo, platform, PLATFORM_NAME);
}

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
    add_gpu_details(channel, device);
}

void add_environment(Channel *channel) {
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

void get_token(const Build *link, Program handle, char token[TOKEN_SIZE]) {
    Tracked *input = hold(handle);
    Build own = {0};
    uint64_t needed = input ? choose_devices(&own, handle, link->count, link->devices) : 0;
    *token = '\0';
    lock_programs();
    if (needed && own.context == link->context && !(needed & ~input->token_for))
        strcpy(token, input->token);
    unlock_programs();
    let_go(input);
}

static void add_parts(Channel *channel, const Build *build) {
    bool link = build->kind == LINK;
    add_number(channel, link ? build->part_count : 1 + 2 * (uint64_t)build->part_count);
    if (!link) ADD_INFO(channel, next.GetProgramInfo, build->program->handle, PROGRAM_SOURCE);
    for (uint32_t i = 0; i < build->part_count; i++) {
        if (link) {
            char token[TOKEN_SIZE];
            get_token(build, build->parts[i], token);
            add_text(channel, token);
        } else {
            add_text(channel, build->header_names[i]);
            ADD_INFO(channel, next.GetProgramInfo, build->parts[i], PROGRAM_SOURCE);
        }
    }
}

Channel open_for_thread(const char *kind) {
    Channel channel = channel_open(kind);
    add_number(&channel, (uintptr_t)pthread_self());
    return channel;
}

void describe_build(Channel *channel, const Build *build) {
    add_text(channel, KIND_NAMES[build->kind]);
    char *folder = getcwd(NULL, 0);
    add_text(channel, folder ? folder : "");
    free(folder);
    add_environment(channel);
    add_text(channel, build->options ? build->options : "");
    add_text(channel, build->obstacle);
    add_parts(channel, build);
    for (uint32_t i = 0; i < build->count; i++) add_device(channel, build->devices[i]);
}
