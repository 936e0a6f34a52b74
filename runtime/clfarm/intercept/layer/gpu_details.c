#define _GNU_SOURCE
#include "gpu_details.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool begins(const char *text, const char *prefix) {
    return !strncmp(text, prefix, strlen(prefix));
}

static bool is_gpu_of(Device device, const char *platform_prefix) {
    Platform platform;
    uint64_t type;
    char name[256] = "";
    return !next.GetDeviceInfo(device, DEVICE_TYPE, sizeof type, &type, NULL) &&
           type & DEVICE_TYPE_GPU &&
           !next.GetDeviceInfo(device, DEVICE_PLATFORM, sizeof platform, &platform, NULL) &&
           !next.GetPlatformInfo(platform, PLATFORM_NAME, sizeof name - 1, name, NULL) &&
           begins(name, platform_prefix);
}

/* A line for each mapping of a file whose name begins so. */
static void add_loaded_files(Channel *channel, const char *prefix) {
    char *lines = NULL, *mapping = NULL;
    size_t size, room = 0;
    FILE *out = open_memstream(&lines, &size), *mappings = fopen("/proc/self/maps", "re");
    while (out && mappings && getline(&mapping, &room, mappings) > 0) {
        mapping[strcspn(mapping, "\n")] = 0;
        const char *path = strchr(mapping, '/'), *name = path ? strrchr(path, '/') + 1 : "";
        struct stat file;
        if (begins(name, prefix))
            fprintf(out, "%s, %lld bytes\n", name, stat(path, &file) ? 0 : (long long)file.st_size);
    }
    if (mappings) fclose(mappings);
    if (out && !fclose(out)) add_text(channel, lines);
    else channel_fail(channel);
    free(mapping);
    free(lines);
}

void add_gpu_details(Channel *channel, Device device) {
    bool intel = is_gpu_of(device, "Intel");
    uint32_t ip;
    if (intel && !next.GetDeviceInfo(device, DEVICE_IP_VERSION_INTEL, sizeof ip, &ip, NULL))
        add_number(channel, ip);
    else add_text(channel, "");
    if (intel) ADD_INFO(channel, next.GetDeviceInfo, device, DEVICE_EXTENSIONS);
    else add_text(channel, "");
    if (is_gpu_of(device, "AMD Accelerated")) add_loaded_files(channel, "libamd_comgr");
    else add_text(channel, "");
}

bool was_recompiled(Program program, Device device) {
    size_t size;
    if (!is_gpu_of(device, "Intel") ||
        next.GetProgramBuildInfo(program, device, PROGRAM_BUILD_LOG, 0, NULL, &size))
        return false;
    char *log = calloc(size + 1, 1);
    bool said = log &&
                !next.GetProgramBuildInfo(program, device, PROGRAM_BUILD_LOG, size, log, NULL) &&
                strstr(log, RECOMPILED_WARNING);
    free(log);
    return said;
}
