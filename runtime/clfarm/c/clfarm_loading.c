/* Handing code to a driver, with the steps that a binary's label lists. */
#include "clfarm_lookup.h"

enum { MARK_LETTERS = 16 };

static bool lies_within(size_t size, int64_t start, uint64_t length) {
    return start >= 0 && (uint64_t)start <= size && length <= size - (uint64_t)start;
}

Bytes clfarm_generic_code(Arena *arena, Bytes code, const Json *steps, bool unshared) {
    Bytes none = {NULL, 0};
    if (!json_count(clfarm_member(steps, "generic"))) return none;
    char *changed = clfarm_copy(arena, code.at, code.size);
    EACH(patch, clfarm_member(steps, "generic")) {
        int64_t start = json_number(json_item(patch, 0));
        Bytes text = bytes_of(json_text(json_item(patch, 1)));
        if (!lies_within(code.size, start, text.size)) return none;
        memcpy(changed + start, text.at, text.size);
    }
    if (unshared) {
        int64_t start = number_of(steps, "mark");
        unsigned long long mark;
        if (!lies_within(code.size, start, MARK_LETTERS) || !clfarm_random(&mark, sizeof mark))
            return none;
        memcpy(changed + start, clfarm_format(arena, "%016llx", mark), MARK_LETTERS);
    }
    code.at = changed;
    return code;
}

Bytes clfarm_generic_code_of(Target *target, const Binary *binary) {
    Arena *arena = target->search->arena;
    const Json *keeps_files = clfarm_member(binary->rules, "keeps_files");
    bool specialize = clfarm_switch(arena, "CLFARM_SPECIALIZE", false) &&
                      !clfarm_switch(arena, "CLFARM_REQUIRE_PREBUILT", false);
    /* With its cache off, PoCL deletes a program's folder at its release, whoever else uses it. */
    return clfarm_generic_code(arena, binary->code,
                               specialize ? NULL : clfarm_member(binary->label, "load"),
                               keeps_files && clfarm_unmet(target, keeps_files));
}

/* The folders that the driver could be using as its cache. It has made its own by now. */
static List caches(Arena *arena, const Json *rule) {
    List found = {NULL, 0, 0};
    const char *name = text_of(rule, "name");
    EACH(variable, clfarm_member(rule, "variables")) {
        const char *folder = clfarm_setting(arena, json_text(variable));
        if (!*folder) continue;
        clfarm_append(arena, &found, clfarm_path(arena, folder, name));
        return found;
    }
    /* Mesa 22.3 asks the password database and ignores HOME. */
    const char *homes[] = {clfarm_setting(arena, "HOME"), clfarm_account_folder(arena)};
    for (int i = 0; i < 2; i++) {
        const char *path = clfarm_format(arena, "%s/%s/%s", homes[i], text_of(rule, "home"), name);
        if (*homes[i] && clfarm_file_info(arena, path).type == FILE_FOLDER)
            clfarm_append(arena, &found, path);
    }
    return found;
}

static bool is_entry_name(const char *name) {
    return strspn(name, HEX_DIGITS) == 2 && name[2] == '/' && name[3] && only(name + 3, HEX_DIGITS);
}

void clfarm_add_cache_entries(Arena *arena, const Binary *binary) {
    const Json *entries = clfarm_member(clfarm_member(binary->label, "load"), "cache_entries");
    if (!json_count(entries)) return;
    List folders = caches(arena, clfarm_member(binary->rules, "cache"));
    for (size_t i = 0; i < folders.count; i++) {
        EACH(entry, entries) {
            const char *name = json_text(json_item(entry, 0));
            const char *path = clfarm_path(arena, TEXT_AT(folders, i), name);
            int64_t start = json_number(json_item(entry, 1)),
                    size = json_number(json_item(entry, 2));
            if (!is_entry_name(name) || !lies_within(binary->extras.size, start, (uint64_t)size) ||
                clfarm_file_info(arena, path).type != FILE_ABSENT)
                continue;
            Bytes data = {binary->extras.at + start, (size_t)size};
            clfarm_make_folders(arena, clfarm_folder_of(arena, path));
            clfarm_write_file(arena, path, data, false);
        }
    }
}

cl_program clfarm_from_source(cl_context context, cl_device_id device, const char *source,
                              const char *options, cl_int *error) {
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, error);
    if (program) *error = clBuildProgram(program, 1, &device, options, NULL, NULL);
    return program;
}

/* A binary gets the options too, since some act only at a launch. */
cl_program clfarm_from_code(cl_context context, cl_device_id device, Bytes code,
                            const char *options, cl_int *error) {
    const unsigned char *bytes = (const unsigned char *)code.at;
    cl_program program =
        clCreateProgramWithBinary(context, 1, &device, &code.size, &bytes, NULL, error);
    if (program) *error = clBuildProgram(program, 1, &device, options, NULL, NULL);
    return program;
}

const char *clfarm_build_log(Arena *arena, cl_program program, cl_device_id device) {
    size_t size;
    if (clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size)) return "";
    char *log = NEW(arena, char, size + 1);
    return clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL) ? "" : log;
}
