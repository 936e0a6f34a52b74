/* The compatibility check, which a family's binaries pass once before a device gets any.
 *
 * A result is lines of text. The first has a state, the number of tries and the time. Then comes
 * the problem, or else for each -cl-std a line STANDARD=ANSWER with the compiler's macros. */
#include "clfarm_lookup.h"

#include <time.h>

enum { MAX_TRIES = 2, RETRY_SECONDS = 24 * 60 * 60, DEFAULT_SECONDS = 15, MAX_SHOWN = 60 };

/* The results of this process, for where nothing can be written. Guarded by LOCK_CHECK. */
typedef struct Remembered {
    struct Remembered *older;
    char key[65];
} Remembered; /* The result follows it. */
static Remembered *remembered;

static const char *recall(const char *key) {
    for (const Remembered *each = remembered; each; each = each->older)
        if (equal(each->key, key)) return (const char *)(each + 1);
    return NULL;
}

static void remember(const char *key, const char *result) {
    Remembered *entry = (Remembered *)malloc(sizeof *entry + strlen(result) + 1);
    if (!entry) return;
    strcpy(entry->key, key);
    strcpy((char *)(entry + 1), result);
    entry->older = remembered;
    remembered = entry;
}

static const char *save(Arena *arena, const char *path, const char *state, int tries,
                        const char *rest) {
    const char *result =
        clfarm_format(arena, "%s %d %lld\n%s", state, tries, (long long)time(NULL), rest);
    const char *hash = clfarm_sha256(arena, bytes_of(result));
    clfarm_write_file(arena, path,
                      bytes_of(clfarm_format(arena, "clfarm-result 1 %s\n%s", hash, result)), true);
    return result;
}

/* A saved result that still stands, or NULL. A check that ended the process counts as a try. */
static const char *saved(Arena *arena, const char *path, int *tries) {
    Search quiet = clfarm_new_search(arena, "");
    const char *result = clfarm_read_hashed(&quiet, path, "result").at;
    long long when;
    *tries = 0;
    if (!result || sscanf(result, "%*s %1d %18lld", tries, &when) != 2 || !strchr(result, '\n'))
        return NULL;
    if (starts_with(result, "passed ")) return result;
    if (llabs((long long)time(NULL) - when) > RETRY_SECONDS) *tries = 0;
    return *tries >= MAX_TRIES ? result : NULL;
}

static const char *ask_macros(Target *target, cl_context context, const Json *probes, bool *all) {
    Arena *arena = target->search->arena;
    List lines = {NULL, 0, 0};
    EACH(probe, probes) {
        cl_int error;
        if (!json_count(clfarm_member(probe, "names"))) continue;
        cl_program program = clfarm_from_source(context, target->id, text_of(probe, "source"),
                                                text_of(probe, "options"), &error);
        const char *log = program ? clfarm_build_log(arena, program, target->id) : "";
        const char *begin = strstr(log, "@@begin"), *end = begin ? strstr(begin, "@@end") : NULL;
        if (program) clReleaseProgram(program);
        if (end && !memchr(begin, '\n', (size_t)(end - begin)))
            clfarm_append(
                arena, &lines,
                clfarm_format(arena, "%s=%.*s@@\n", probe->name, (int)(end - begin), begin));
        else *all = false;
    }
    return clfarm_join(arena, &lines, "");
}

static const char *run_check(Target *target, const Json *check, Bytes code, const char *path,
                             int tries, double seconds) {
    Arena *arena = target->search->arena;
    cl_context_properties own[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)target->platform, 0};
    cl_int error;
    save(arena, path, "trying", tries, "the process ended during the check");
    cl_context context = clCreateContext(own, 1, &target->id, NULL, NULL, &error);
    const char *problem =
        context ? clfarm_self_test(target, context, check, code, seconds)
                : clfarm_format(arena, "no context could be made (error %d)", (int)error);
    bool all = true;
    const char *macros =
        problem ? NULL : ask_macros(target, context, clfarm_member(check, "probes"), &all);
    if (context) clReleaseContext(context);
    if (problem) return save(arena, path, "failed", tries, problem);
    /* A compiler that gave no answer may give one later. */
    return save(arena, path, all ? "passed" : "passed-in-part", tries, macros);
}

/* It stands while the check and the facts of the device's fingerprint stay the same. */
static const char *key_of(Target *target, Bytes document, const Json *check) {
    Arena *arena = target->search->arena;
    List facts = {NULL, 0, 0};
    clfarm_append(arena, &facts, clfarm_sha256(arena, document));
    EACH(fact, clfarm_member(check, "identity"))
        clfarm_append(arena, &facts, clfarm_fact(target, fact));
    return clfarm_sha256(arena, bytes_of(clfarm_join(arena, &facts, "\n\n")));
}

/* NULL if the self-test is damaged. The caller holds LOCK_CHECK. */
static const char *result_of(Target *target, const char *place, const char *key,
                             const Json *check) {
    Search *search = target->search;
    Arena *arena = search->arena;
    const char *folder = clfarm_own_folder(arena, "checks/library"),
               *path = clfarm_path(arena, folder, key);
    int tries;
    const char *result = saved(arena, path, &tries);
    /* Another process may be in the middle of its last try. */
    if (result && !starts_with(result, "trying")) return result;
    const char *self_test = clfarm_path(arena, place, "self-test");
    Bytes code = clfarm_read_file(arena, self_test, MAX_INSTALLED_BYTES);
    if (!code.size || !equal(clfarm_sha256(arena, code), text_of(check, "self_test"))) {
        clfarm_miss_damaged(search, self_test);
        return NULL;
    }
    double seconds = atof(clfarm_setting(arena, "CLFARM_CHECK_SECONDS"));
    if (!(seconds > 0)) seconds = DEFAULT_SECONDS;
    clfarm_make_folders(arena, folder);
    if (!clfarm_lock_file(arena, clfarm_format(arena, "%s.lock", path), seconds))
        return "failed\nanother process is still running the check";
    result = saved(arena, path, &tries);
    return result ? result : run_check(target, check, code, path, tries + 1, seconds);
}

static const char *shown(Arena *arena, const char *value) {
    if (!value) return "not defined";
    return clfarm_format(arena, "'%.*s%s'", MAX_SHOWN, value,
                         strlen(value) > MAX_SHOWN ? "..." : "");
}

/* The macro's value in a compiler's answer, or NULL if it is not defined. */
static const char *value_in(Arena *arena, const char *answer, const char *name) {
    const char *start = clfarm_format(arena, "@@%s=(", name), *value = strstr(answer, start);
    const char *end = value ? strstr(value += strlen(start), ")@@") : NULL;
    return end ? clfarm_copy(arena, value, (size_t)(end - value)) : NULL;
}

static const char *differing_macro(Target *target, const Json *check, const char *result,
                                   const Json *macros, const char *family) {
    Arena *arena = target->search->arena;
    const char *standard = macros->name;
    const char *answer = strstr(result, clfarm_format(arena, "\n%s=@@begin", standard));
    if (answer) answer = clfarm_copy(arena, answer + 1, strcspn(answer + 1, "\n"));
    const Json *asked =
        clfarm_member(clfarm_member(clfarm_member(check, "probes"), standard), "names");
    EACH(macro, macros) {
        const Json *fact = clfarm_member(clfarm_member(check, "facts"), macro->name);
        if (fact) {
            if (!clfarm_unmet(target, clfarm_member(fact, json_text(macro)))) continue;
            return clfarm_format(arena, "it depends on %s, which is not %s here as in family %s",
                                 macro->name, shown(arena, macro->text), family);
        }
        if (!answer || !json_has_text(asked, macro->name))
            return clfarm_format(arena, "the check of family %s cannot read the macros here%s%s",
                                 family, *standard ? " with -cl-std=" : "", standard);
        const char *here = value_in(arena, answer, macro->name), *there = macro->text;
        if (here && there ? !equal(here, there) : here != there)
            return clfarm_format(arena, "it depends on %s, which is %s here and %s in family %s",
                                 macro->name, shown(arena, here), shown(arena, there), family);
    }
    return NULL;
}

const char *clfarm_incompatible(Target *target, const char *place, const Binary *binary) {
    Arena *arena = target->search->arena;
    const Json *by_standard = clfarm_member(binary->label, "macros");
    const char *family = binary->family;
    const char *unchecked = text_of(clfarm_member(binary->rules, "family"), "unchecked");
    if (json_type(by_standard) != JSON_OBJECT)
        return "an earlier clfarm built it, for one device and driver only";
    if (*unchecked && clfarm_find_bytes(binary->code, unchecked))
        return clfarm_format(arena,
                             "the program calls printf, which the C library cannot check for "
                             "family %s; install a binary for this exact device and driver",
                             family);
    Bytes document =
        clfarm_read_hashed(target->search, clfarm_path(arena, place, "check"), "check");
    const Json *check = document.at ? clfarm_parse_json(arena, document) : NULL;
    const char *result = NULL;
    if (json_count(clfarm_member(check, "launches"))) {
        const char *key = key_of(target, document, check);
        const Block *mark = arena->newest;
        clfarm_lock(arena, LOCK_CHECK);
        if (!(result = recall(key)) && (result = result_of(target, place, key, check)))
            remember(key, result);
        clfarm_run_deferred(arena, mark);
    }
    if (!result)
        return clfarm_format(arena, "the check of family %s is missing or damaged", family);
    if (!starts_with(result, "passed"))
        return clfarm_format(arena, "family %s fails its check here: %s", family,
                             strchr(result, '\n') + 1);
    EACH(macros, by_standard) {
        const char *difference = differing_macro(target, check, result, macros, family);
        if (difference) return difference;
    }
    return NULL;
}
