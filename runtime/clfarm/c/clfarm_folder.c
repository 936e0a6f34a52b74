/* Which folders are searched, and the hashed files in them. */
#include "clfarm_lookup.h"

enum { FORMAT = 1, ID_LENGTH = 64 };

const char *clfarm_own_folder(Arena *arena, const char *name) {
    const char *home = clfarm_setting("CLFARM_HOME"), *data = clfarm_setting("XDG_DATA_HOME");
    if (!*home) {
        const char *user =
            *clfarm_setting("HOME") ? clfarm_setting("HOME") : clfarm_account_folder(arena);
        if (*data != '/') data = clfarm_path(arena, user, ".local/share");
        home = clfarm_path(arena, data, "clfarm");
    }
    return clfarm_path(arena, home, name);
}

Search clfarm_new_search(Arena *arena, const char *folder) {
    Search search = {arena, {NULL, 0, 0}, {NULL, 0, 0}, CLFARM_NOT_INSTALLED, NULL};
    if (!folder) {
        search.folders = clfarm_split(arena, clfarm_setting("CLFARM_PATH"), ":");
        folder = clfarm_own_folder(arena, "binaries");
    }
    clfarm_append(arena, &search.folders, folder);
    search.reason = clfarm_format(arena, "no program with this source is installed in %s",
                                  clfarm_join(arena, &search.folders, " or "));
    return search;
}

bool clfarm_is_id(const char *text) { return strlen(text) == ID_LENGTH && only(text, HEX_DIGITS); }

Bytes clfarm_read_hashed(Search *search, const char *path, const char *kind) {
    Arena *arena = search->arena;
    Bytes none = {NULL, 0}, file = clfarm_read_file(arena, path, SIZE_MAX / 8);
    if (!file.at) {
        if (clfarm_file_info(arena, path).type != FILE_ABSENT)
            clfarm_miss(search, CLFARM_DAMAGED, clfarm_format(arena, "cannot read %s", path));
        return none;
    }
    const char *magic = clfarm_format(arena, "clfarm-%s ", kind);
    size_t length = strcspn(file.at, "\n");
    if (starts_with(file.at, magic) && file.at[length]) {
        const char *version = file.at + strlen(magic);
        size_t digits = strspn(version, DIGITS);
        if (digits && digits < 9 && one_of(version[digits], " \n") && atoi(version) > FORMAT) {
            const char *reason = "%s comes from a later clfarm";
            clfarm_miss(search, CLFARM_NEWER_FORMAT, clfarm_format(arena, reason, path));
            return none;
        }
        Bytes body = {file.at + length + 1, file.size - length - 1};
        if (starts_with(version,
                        clfarm_format(arena, "%d %s\n", FORMAT, clfarm_sha256(arena, body))))
            return body;
    }
    clfarm_miss_damaged(search, path);
    return none;
}

const Json *clfarm_read_document(Search *search, const char *path, const char *kind) {
    Bytes body = clfarm_read_hashed(search, path, kind);
    const Json *document = body.at ? clfarm_parse_json(search->arena, body) : NULL;
    if (json_type(document) == JSON_OBJECT) return document;
    if (body.at) clfarm_miss_damaged(search, path);
    return NULL;
}
