/* The way in under a Khronos loader that has no layers, such as LightGBM's or the CUDA toolkit's.
 *
 * OCL_ICD_FILENAMES names this library as one more driver. Asked for its platforms, it loads the
 * real drivers, patches their dispatch tables, and answers that it has none. The loader then finds
 * the real drivers as it always does, so the application's platforms cannot change. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "layer.h"
#include "routing.h"

#define LISTING_CALL "clIcdGetPlatformIDsKHR"

typedef void *(*FindCall)(const char *);
typedef Status (*ListPlatforms)(uint32_t, Platform *, uint32_t *);

/* The library stays loaded even if it is no use, as the loader is about to load it again. */
static void patch_library(const char *name) {
    void *library = *name ? dlopen(name, RTLD_NOW) : NULL;
    FindCall find = library ? (FindCall)dlsym(library, "clGetExtensionFunctionAddress") : NULL;
    ListPlatforms list = find ? (ListPlatforms)find(LISTING_CALL) : NULL;
    uint32_t count = 0;
    if (!list || list(0, NULL, &count) || !count) return;
    Platform *platforms = calloc(count, sizeof *platforms);
    if (platforms && !list(count, platforms, NULL))
        for (uint32_t i = 0; i < count; i++) patch_table_of(platforms[i]);
    free(platforms);
}

static void patch_named_libraries(const char *names) {
    char *copy = strdup(names), *rest = copy;
    while (rest) patch_library(strsep(&rest, ":"));
    free(copy);
}

static void patch_library_of(const char *folder, const char *icd) {
    char text[PATH_MAX];
    if (snprintf(text, sizeof text, "%s/%s", folder, icd) >= (int)sizeof text) return;
    FILE *file = fopen(text, "re");
    if (!file) return;
    size_t size = fread(text, 1, sizeof text - 1, file);
    fclose(file);
    text[size && text[size - 1] == '\n' ? size - 1 : size] = '\0';
    patch_library(text);
}

static void patch_vendors(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing) return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        const char *suffix = strrchr(entry->d_name, '.');
        if (suffix && !strcmp(suffix, ".icd")) patch_library_of(folder, entry->d_name);
    }
    closedir(listing);
}

/* The same drivers in the same order as the loader, by the variables as they are now. */
static Status list_platforms(uint32_t room, Platform *platforms, uint32_t *count_out) {
    (void)room, (void)platforms;
    /* This library is among the names, and a driver may start a loader of its own. */
    static _Thread_local bool listing;
    if (!listing) {
        listing = true;
        const char *names = secure_getenv("OCL_ICD_FILENAMES");
        if (names) patch_named_libraries(names);
        const char *vendors = secure_getenv("OCL_ICD_VENDORS");
        patch_vendors(vendors ? vendors : "/etc/OpenCL/vendors");
        listing = false;
    }
    if (count_out) *count_out = 0;
    return PLATFORM_NOT_FOUND_KHR;
}

/* ocl-icd also wants clGetPlatformInfo, and so skips this driver. It has layers instead. */
EXPORTED void *clGetExtensionFunctionAddress(const char *name) {
    return name && !strcmp(name, LISTING_CALL) ? (void *)list_platforms : NULL;
}
