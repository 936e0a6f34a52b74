#include "clfarm_lookup.h"

#include "gpu_details.h"

static bool is_gpu_of(Device device, const char *platform_prefix) {
    Platform platform;
    uint64_t type;
    char name[256] = "";
    return !next.GetDeviceInfo(device, DEVICE_TYPE, sizeof type, &type, NULL) &&
           type & DEVICE_TYPE_GPU &&
           !next.GetDeviceInfo(device, DEVICE_PLATFORM, sizeof platform, &platform, NULL) &&
           !next.GetPlatformInfo(platform, PLATFORM_NAME, sizeof name - 1, name, NULL) &&
           starts_with(name, platform_prefix);
}

static const char *loaded_files(Arena *arena, const char *prefix) {
    List all = clfarm_loaded_libraries(arena), named = {0};
    for (size_t i = 0; i < all.count; i++)
        if (starts_with(TEXT_AT(all, i), prefix)) clfarm_append(arena, &named, all.items[i]);
    return clfarm_join(arena, &named, "\n");
}

/* A line for each loaded file whose name has this prefix. The arena is the caller's, so that a jump
 * leaves it as it was. */
static void add_loaded_files(Channel *channel, Arena *arena, const char *prefix) {
    if (!setjmp(arena->exhausted)) add_text(channel, loaded_files(arena, prefix));
    else channel_fail(channel);
    clfarm_free_since(arena, NULL);
}

void add_gpu_details(Channel *channel, Device device) {
    bool intel = is_gpu_of(device, "Intel");
    uint32_t ip;
    if (intel && !next.GetDeviceInfo(device, DEVICE_IP_VERSION_INTEL, sizeof ip, &ip, NULL))
        add_number(channel, ip);
    else add_text(channel, "");
    if (intel) ADD_INFO(channel, next.GetDeviceInfo, device, DEVICE_EXTENSIONS);
    else add_text(channel, "");
    if (is_gpu_of(device, "AMD Accelerated"))
        add_loaded_files(channel, &(Arena){0}, "libamd_comgr");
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
