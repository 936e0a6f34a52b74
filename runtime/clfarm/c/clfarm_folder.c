/* Which folders are searched, and the hashed files in them. */
#include "clfarm_lookup.h"

enum { FORMAT = 1, ID_LENGTH = 64 };

/* No shell has done so for a variable that a service or a module file sets. */
static const char *with_tilde_expanded(Arena *arena, const char *path) {
    bool in_home = *path == '~' && one_of(path[1], SEPARATORS);
    return in_home ? clfarm_path(arena, clfarm_user_folder(arena), path + 2) : path;
}

const char *clfarm_own_folder(Arena *arena, const char *name) {
    const char *home = clfarm_setting(arena, "CLFARM_HOME");
    if (!*home) home = clfarm_path(arena, clfarm_data_folder(arena), "clfarm");
    return clfarm_path(arena, with_tilde_expanded(arena, home), name);
}

static const char *why_not_installed(Arena *arena, const List *folders) {
    const char *all = clfarm_join(arena, folders, " or "), *lacking = "there is no folder";
    for (size_t i = 0; i < folders->count; i++) {
        const char *folder = TEXT_AT(*folders, i);
        if (clfarm_file_info(arena, clfarm_path(arena, folder, "manifests")).type != FILE_ABSENT)
            return clfarm_format(arena,
                                 "no program with this source is installed in %s; if it is new or "
                                 "was edited, submit and install it",
                                 all);
        if (clfarm_file_info(arena, folder).type == FILE_FOLDER)
            lacking = "there are no manifests in";
    }
    return clfarm_format(arena, "%s %s; fill it with clfarm install --dest", lacking, all);
}

Search clfarm_new_search(Arena *arena, const char *folder) {
    Search search = {arena, {NULL, 0, 0}, {NULL, 0, 0}, CLFARM_NOT_INSTALLED, NULL};
    if (!folder) {
        List named = clfarm_split(arena, clfarm_setting(arena, "CLFARM_PATH"), LIST_SEPARATOR);
        for (size_t i = 0; i < named.count; i++)
            clfarm_append(arena, &search.folders, with_tilde_expanded(arena, TEXT_AT(named, i)));
        folder = clfarm_own_folder(arena, "binaries");
    }
    clfarm_append(arena, &search.folders, *folder ? folder : ".");
    search.reason = why_not_installed(arena, &search.folders);
    return search;
}

bool clfarm_is_id(const char *text) { return strlen(text) == ID_LENGTH && only(text, HEX_DIGITS); }

Bytes clfarm_read_hashed(Search *search, const char *path, const char *kind) {
    Arena *arena = search->arena;
    Bytes none = {NULL, 0}, file = clfarm_read_file(arena, path, MAX_INSTALLED_BYTES);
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
