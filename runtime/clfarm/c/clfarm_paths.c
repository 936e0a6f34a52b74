/* Paths as text. */
#include "clfarm_private.h"

/* The length of the drive or the separator that an absolute path begins with, or 0. */
static size_t root_length(const char *path) {
    if (HAS_DRIVES && *path && path[1] == ':') return one_of(path[2], SEPARATORS) ? 3 : 2;
    return one_of(*path, SEPARATORS);
}

bool clfarm_is_absolute(const char *path) { return root_length(path) > 0; }

const char *clfarm_path(Arena *arena, const char *folder, const char *name) {
    if (!*folder || clfarm_is_absolute(name)) return name;
    bool joins = one_of(folder[strlen(folder) - 1], SEPARATORS);
    return clfarm_format(arena, joins ? "%s%s" : "%s/%s", folder, name);
}

const char *clfarm_folder_of(Arena *arena, const char *path) {
    size_t root = root_length(path), end = strlen(path);
    while (end > root && !one_of(path[end - 1], SEPARATORS)) end--;
    return clfarm_copy(arena, path, end > root ? end - 1 : root);
}

const char *clfarm_with_slashes(Arena *arena, const char *path) {
    char *copy = clfarm_format(arena, "%s", path);
    for (char *at = copy; (at = strpbrk(at, SEPARATORS)); at++) *at = '/';
    return copy;
}

const char *clfarm_folded(Arena *arena, const char *name) {
    return IGNORES_CASE ? clfarm_lower_case(arena, name) : name;
}
