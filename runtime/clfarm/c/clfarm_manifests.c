/* Finding the programs whose manifests hold for a source and its options. */
#include "clfarm_lookup.h"

/* In a driver's options, a folder with any other character may mean something else. */
#define PLAIN_PATH WORD_CHARACTERS "./+@~=,:-"
enum { SOURCE_DIGITS = 32, OPTION_DIGITS = 16 };

typedef struct {
    const char *path;
    double modified;
} Listed;

static int newest_first(const void *one, const void *other) {
    const Listed *a = *(Listed *const *)one, *b = *(Listed *const *)other;
    return a->modified > b->modified   ? -1
           : a->modified < b->modified ? 1
                                       : strcmp(a->path, b->path);
}

/* Options that may hold a folder are left out, as that differs between machines. */
static const char *key_of(Arena *arena, const char *source_hash, const List *words) {
    List fixed = {NULL, 0, 0};
    for (size_t i = 0; i < words->count; i++) {
        const char *word = TEXT_AT(*words, i);
        if (!strchr(word, '/') && !strstr(word, FOLDER_ALIAS))
            clfarm_append(arena, &fixed, word);
    }
    clfarm_append(arena, &fixed, "");
    const char *options_hash = clfarm_sha256(arena, bytes_of(clfarm_join(arena, &fixed, "\n")));
    return clfarm_format(arena, "%.*s-%.*s", SOURCE_DIGITS, source_hash, OPTION_DIGITS,
                         options_hash);
}

/* `:\` may be a Windows drive, which a manifest has a gap for, or just part of a string. */
static const char *key_in(Arena *arena, const char *place, const char *hash, const List *words) {
    const char *key = key_of(arena, hash, words);
    List without_drives = {NULL, 0, 0};
    for (size_t i = 0; i < words->count; i++)
        if (!strstr(TEXT_AT(*words, i), ":\\"))
            clfarm_append(arena, &without_drives, TEXT_AT(*words, i));
    if (without_drives.count == words->count ||
        clfarm_file_info(arena, clfarm_path(arena, place, key)).type == FILE_FOLDER)
        return key;
    return key_of(arena, hash, &without_drives);
}

static void miss_options(Search *search, const Json *manifest) {
    Arena *arena = search->arena;
    List options = {NULL, 0, 0};
    EACH(pattern, clfarm_member(manifest, "options")) {
        List pieces = {NULL, 0, 0};
        EACH(piece, pattern) clfarm_append(arena, &pieces, json_text(piece));
        clfarm_append(arena, &options, clfarm_join(arena, &pieces, "FOLDER"));
    }
    const char *theirs = clfarm_join(arena, &options, " ");
    clfarm_miss(search, CLFARM_OPTIONS_CHANGED,
                clfarm_format(arena, "it is installed with %s%s",
                              *theirs ? "other options: " : "no options", theirs));
}

/* One is enough to tell of, although there may be thousands. */
static void look_for_other_options(Search *search, const char *place, const char *key) {
    Arena *arena = search->arena;
    Search quiet = *search;
    List keys = {NULL, 0, 0};
    clfarm_list_folder(arena, place, &keys);
    for (size_t i = 0; i < keys.count; i++) {
        if (strncmp(TEXT_AT(keys, i), key, SOURCE_DIGITS)) continue;
        const char *other = clfarm_path(arena, place, TEXT_AT(keys, i));
        List ids = {NULL, 0, 0};
        clfarm_list_folder(arena, other, &ids);
        const char *path = ids.count ? clfarm_path(arena, other, TEXT_AT(ids, 0)) : other;
        const Json *manifest = clfarm_read_document(&quiet, path, "manifest");
        if (!manifest) continue;
        miss_options(search, manifest);
        return;
    }
}

/* The installed manifests of this kind for a source, each as a match that is yet to be checked. */
static List candidates(Search *search, const char *kind, const char *hash, const List *words) {
    Arena *arena = search->arena;
    List found = {NULL, 0, 0};
    Map seen = {NULL, 0, 0};
    for (size_t i = 0; i < search->folders.count; i++) {
        const char *place = clfarm_path(arena, TEXT_AT(search->folders, i), "manifests");
        const char *key = key_in(arena, place, hash, words);
        List files = {NULL, 0, 0};
        if (!clfarm_list_folder(arena, clfarm_path(arena, place, key), &files))
            clfarm_miss(search, CLFARM_DAMAGED, clfarm_format(arena, "cannot read %s", place));
        if (!files.count) look_for_other_options(search, place, key);
        for (size_t k = 0; k < files.count; k++) {
            Listed *listed = NEW(arena, Listed, 1);
            listed->path = clfarm_format(arena, "%s/%s/%s", place, key, TEXT_AT(files, k));
            listed->modified = clfarm_file_info(arena, listed->path).modified;
            files.items[k] = listed;
        }
        clfarm_sort(&files, newest_first);
        for (size_t k = 0; k < files.count; k++) {
            const char *path = ((Listed *)files.items[k])->path, *id = strrchr(path, '/') + 1;
            if (!clfarm_is_id(id) || clfarm_get(&seen, id)) continue;
            const Json *manifest = clfarm_read_document(search, path, "manifest");
            const Json *source = json_item(clfarm_member(manifest, "files"), 0);
            /* A file that was moved keeps a good hash, but is for another program. */
            if (!equal(text_of(manifest, "program"), id) ||
                !json_has_text(clfarm_member(manifest, "keys"), key) ||
                !equal(text_of(manifest, "kind"), kind) ||
                (source && !json_has_text(clfarm_member(source, "hashes"), hash)))
                continue;
            Match *match = NEW(arena, Match, 1);
            match->id = id;
            match->manifest = manifest;
            clfarm_add(arena, &seen, id);
            clfarm_append(arena, &found, match);
        }
    }
    return found;
}

static bool is_barred(Search *search, const Match *match, const char *reader) {
    const Json *reason = clfarm_member(clfarm_member(match->manifest, "unless"), reader);
    if (reason) clfarm_miss(search, CLFARM_UNSUPPORTED, json_text(reason));
    return reason != NULL;
}

static bool has_arguments(Arena *arena, Match *match, const List *arguments) {
    const Json *patterns = clfarm_member(match->manifest, "options");
    if (json_count(patterns) != arguments->count) return false;
    EACH(pattern, patterns) {
        if (!clfarm_matches(arena, pattern, TEXT_AT(*arguments, pattern_index), &match->gaps))
            return false;
    }
    for (size_t i = 0; i < match->gaps.count; i++)
        if (!clfarm_is_absolute(TEXT_AT(match->gaps, i)) ||
            clfarm_file_info(arena, TEXT_AT(match->gaps, i)).type != FILE_FOLDER)
            return false;
    return true;
}

typedef enum { NOT_AT_ALL, FIRST, LAST } WorkingFolder;

/* A compiler searches each folder once, where it is first named. */
static IncludePath include_path(Arena *arena, const char *source_folder, const List *folders,
                                WorkingFolder working) {
    IncludePath path = {source_folder, {NULL, 0, 0}, NULL};
    Map seen = {NULL, 0, 0};
    for (size_t i = working != FIRST; i <= folders->count + (working == LAST); i++) {
        const char *folder = i && i <= folders->count ? TEXT_AT(*folders, i - 1) : "";
        if (clfarm_add(arena, &seen, clfarm_file_info(arena, folder).identity))
            clfarm_append(arena, &path.folders, folder);
    }
    return path;
}

static bool holds(Search *search, Match *match, const IncludePath *path) {
    const char *change = clfarm_changed_header(search, match, path);
    if (change) clfarm_miss(search, CLFARM_SOURCE_CHANGED, change);
    return !change;
}

/* Drivers search the working directory before the folders of the options, or else not at all. */
static bool holds_for_drivers(Search *search, Match *match, const List *folders) {
    IncludePath with = include_path(search->arena, NULL, folders, FIRST);
    IncludePath without = include_path(search->arena, NULL, folders, NOT_AT_ALL);
    if (!holds(search, match, &with)) return false;
    if (clfarm_changed_header(search, match, &without)) match->needs_working_folder = true;
    return true;
}

/* In each order in which a driver could search, given the options of clfarm_for_driver. */
static bool holds_once_translated(Search *search, Match *match, const Options *options) {
    const IncludePath paths[] = {include_path(search->arena, "", &options->folders, LAST),
                                 include_path(search->arena, NULL, &options->folders, LAST),
                                 include_path(search->arena, NULL, &options->folders, FIRST)};
    const char *change = NULL;
    for (size_t i = 0; i < sizeof paths / sizeof *paths && !change; i++)
        change = clfarm_changed_header(search, match, &paths[i]);
    if (change)
        clfarm_miss(search, CLFARM_UNSUPPORTED,
                    clfarm_format(search->arena,
                                  "some drivers search the working directory for headers in "
                                  "another order, and would read other files: %s",
                                  change));
    return !change;
}

static List portable_candidates(Search *search, Bytes text, const Options *options,
                                const char *reader) {
    const char *hash = clfarm_sha256(search->arena, clfarm_normalised(search->arena, text));
    List all = candidates(search, "portable", hash, &options->arguments), kept = {NULL, 0, 0};
    for (size_t i = 0; i < all.count; i++) {
        Match *match = (Match *)all.items[i];
        match->needs_line_feeds = options->needs_line_feeds;
        if (!has_arguments(search->arena, match, &options->arguments))
            miss_options(search, match->manifest);
        else if (!is_barred(search, match, reader)) clfarm_append(search->arena, &kept, match);
    }
    return kept;
}

List clfarm_match_source(Search *search, Bytes source, const Options *options) {
    List all = portable_candidates(search, source, options, "library"), kept = {NULL, 0, 0};
    IncludePath portable = include_path(search->arena, "", &options->folders, NOT_AT_ALL);
    for (size_t i = 0; i < all.count; i++) {
        Match *match = (Match *)all.items[i];
        if (holds(search, match, &portable) && holds_once_translated(search, match, options))
            clfarm_append(search->arena, &kept, match);
    }
    return kept;
}

static void match_as_portable(Search *search, const DriverCall *call, List *kept) {
    Options options;
    /* A driver that puts text of its own before the source fails at a byte order mark. */
    if (!equal(call->kind, "build") || (call->source.size && *call->source.at == '\xef') ||
        !clfarm_parse_driver_options(search->arena, call->options, &options))
        return;
    List all = portable_candidates(search, call->source, &options, "layer");
    for (size_t i = 0; i < all.count; i++) {
        Match *match = (Match *)all.items[i];
        if (holds_for_drivers(search, match, &options.folders) &&
            (options.unquoted_folders.count == options.folders.count ||
             holds_for_drivers(search, match, &options.unquoted_folders)))
            clfarm_append(search->arena, kept, match);
    }
}

static bool has_options(Arena *arena, Match *match, const char *options) {
    const Json *pattern = json_item(clfarm_member(match->manifest, "options"), 0);
    if (!clfarm_matches(arena, pattern, options, &match->gaps)) return false;
    for (size_t i = 0; i < match->gaps.count; i++) {
        const char *gap = TEXT_AT(match->gaps, i);
        if (!*gap && *json_text(json_item(pattern, i + 1)) == '/')
            match->gaps.items[i] = (void *)"/";
        else if (!clfarm_is_absolute(gap) || !only(gap, PLAIN_PATH)) return false;
    }
    return true;
}

List clfarm_match_call(Search *search, const DriverCall *call) {
    Arena *arena = search->arena;
    List words = clfarm_split(arena, call->options, SPACES), kept = {NULL, 0, 0};
    List all = candidates(search, call->kind, clfarm_sha256(arena, call->source), &words);
    IncludePath path = {"", {NULL, 0, 0}, call};
    for (size_t i = 0; i < all.count; i++) {
        Match *match = (Match *)all.items[i];
        if (!has_options(arena, match, call->options)) miss_options(search, match->manifest);
        else if (!is_barred(search, match, "layer") && holds(search, match, &path))
            clfarm_append(arena, &kept, match);
    }
    match_as_portable(search, call, &kept);
    return kept;
}

const char *clfarm_obstacle(const Match *match, const Json *traits) {
    EACH(reason, clfarm_member(match->manifest, "unless")) {
        if (json_has_text(traits, reason->name)) return json_text(reason);
    }
    if (match->needs_working_folder && !json_has_text(traits, "searches_working_folder"))
        return "this driver may not search the working directory for headers; add it with -I";
    if (match->needs_line_feeds && !json_has_text(traits, "splits_at_line_feeds"))
        return "the options have tabs or line feeds, which this driver may not treat as spaces";
    return NULL;
}
