/* Checking a manifest against the disk, as programs/manifests/check.py does. */
#include "clfarm_lookup.h"

enum { MAX_FILE_BYTES = 32 << 20, MAX_VISITS = 100000, NO_PLACE = -1 };
#define NEW_FILE "%s did not exist when the binary was built"
#define CHANGED_FILE "%s has changed since the binary was built"

Bytes clfarm_normalised(Arena *arena, Bytes given) {
    Bytes text = given;
    if (text.size >= 3 && !memcmp(text.at, BYTE_ORDER_MARK, 3)) text.at += 3, text.size -= 3;
    size_t end = text.size, size = 0;
    while (end && one_of(text.at[end - 1], SPACES)) end--;
    /* A compiler may read these otherwise once their line ends are changed. */
    if (memchr(text.at, 0, text.size) || (end && one_of(text.at[end - 1], "\\\x1a"))) return given;
    char *lines = NEW(arena, char, text.size + 2);
    for (size_t i = 0; i < text.size; i++) {
        bool before_feed = i + 1 < text.size && text.at[i + 1] == '\n';
        if (text.at[i] != '\r') lines[size++] = text.at[i];
        else if (!before_feed && i && text.at[i - 1] == '\n') return given;
        else if (!before_feed) lines[size++] = '\n';
    }
    if (!size || lines[size - 1] != '\n') lines[size++] = '\n';
    Bytes normalised = {lines, size};
    return normalised;
}

/* What is known of a path. */
typedef struct {
    const char *path;
    FileInfo info;
    const char *real_path;
    char hashes[2][65]; /* As it is saved, and normalised. */
} Header;

static Header *header_at(Search *search, const char *path) {
    Header *header = (Header *)clfarm_get(&search->headers, path);
    if (!header) {
        header = NEW(search->arena, Header, 1);
        header->path = path;
        header->info = clfarm_file_info(search->arena, path);
        clfarm_put(search->arena, &search->headers, path, header);
    }
    return header;
}

static const char *hash_of(Arena *arena, Header *header, bool normalised) {
    if (!*header->hashes[normalised]) {
        const Block *mark = arena->newest;
        Bytes text = clfarm_read_file(arena, header->path, MAX_FILE_BYTES);
        if (text.at && normalised) text = clfarm_normalised(arena, text);
        strcpy(header->hashes[normalised], text.at ? clfarm_sha256(arena, text) : "unreadable");
        clfarm_free_since(arena, mark);
    }
    return header->hashes[normalised];
}

typedef struct {
    const Json *entry;
    int64_t number;
    const char *path, *identity;
    const char *folder, *real_folder; /* NULL, and "", if nothing lies beside it. */
    long place;                       /* The searched folder after which #include_next goes on. */
    Header *header;                   /* NULL for text that the driver is handed. */
} Visit;

typedef struct {
    Search *search;
    Arena *arena;
    Match *match;
    const IncludePath *path;
    List waiting, visits;
    Map seen;
} Walk;

static Visit *add_visit(Walk *walk, int64_t number, const char *path, const char *folder) {
    Visit *visit = NEW(walk->arena, Visit, 1);
    visit->entry = json_item(clfarm_member(walk->match->manifest, "files"), (uint64_t)number);
    visit->number = number;
    visit->path = visit->identity = path;
    visit->folder = folder;
    visit->place = NO_PLACE;
    if (folder) {
        Header *known = header_at(walk->search, folder);
        if (!known->real_path) known->real_path = clfarm_real_path(walk->arena, folder);
        visit->real_folder = known->real_path;
    }
    if (!visit->real_folder) visit->real_folder = "";
    clfarm_append(walk->arena, &walk->waiting, visit);
    return visit;
}

/* The folder in which a name is looked for at the given step, or NULL after the last. */
static const char *folder_at(const Walk *walk, const Json *where, const Visit *from, size_t step,
                             long *place) {
    const List *gaps = &walk->match->gaps, *folders = &walk->path->folders;
    const char *how = json_text(where);
    *place = NO_PLACE;
    if (json_type(where) == JSON_NUMBER)
        return !step && (uint64_t)where->number < gaps->count ? TEXT_AT(*gaps, where->number)
                                                              : NULL;
    if (equal(how, "working")) return step ? NULL : "";
    if (equal(how, "beside")) return step ? NULL : from->folder;
    if (strstr(how, " next") && from->place != NO_PLACE) {
        step += (size_t)from->place + 1;
    } else if (starts_with(how, "quoted") && from->folder && !step--) {
        *place = from->place;
        return from->folder;
    }
    *place = (long)step;
    return step < folders->count ? TEXT_AT(*folders, step) : NULL;
}

static const char *probe(Walk *walk, const Json *probe, const Visit *from) {
    const char *name = json_text(json_item(probe, 0)), *folder;
    const Json *where = json_item(probe, 1), *target = json_item(probe, 2);
    bool wanted = json_type(target) != JSON_NULL;
    long place;
    for (size_t step = 0; (folder = folder_at(walk, where, from, step, &place)); step++) {
        Header *header = header_at(walk->search, clfarm_path(walk->arena, folder, name));
        if (header->info.type == FILE_OTHER)
            return clfarm_format(walk->arena, "cannot read %s", header->path);
        if (header->info.type != FILE_REGULAR) continue;
        if (!wanted) return clfarm_format(walk->arena, NEW_FILE, header->path);
        const char *beside = clfarm_folder_of(walk->arena, header->path);
        Visit *visit = add_visit(walk, target->number, header->path, beside);
        visit->header = header;
        visit->identity = header->info.identity;
        visit->place = place;
        return NULL;
    }
    if (!wanted) return NULL;
    return clfarm_format(walk->arena, "%s is not found; name its folder with -I", name);
}

static const char *probe_all(Walk *walk, const Json *owner, const Visit *from) {
    EACH(each, clfarm_member(owner, "probes")) {
        const char *change = probe(walk, each, from);
        if (change) return change;
    }
    return NULL;
}

static const char *new_name(Walk *walk, const Json *scope, const Visit *from) {
    Arena *arena = walk->arena;
    Map known = {NULL, 0, 0}, words = {NULL, 0, 0};
    Visit start = *from;
    start.place = NO_PLACE;
    if (!json_count(clfarm_member(scope, "listed"))) return NULL;
    EACH(each, clfarm_member(scope, "probes"))
        clfarm_add(arena, &known, json_text(json_item(each, 0)));
    EACH(word, clfarm_member(walk->match->manifest, "words"))
        clfarm_add(arena, &words, clfarm_folded(arena, json_text(word)));
    EACH(listed, clfarm_member(scope, "listed")) {
        const char *inside = json_text(json_item(listed, 1)), *folder;
        long place;
        for (size_t step = 0;
             (folder = folder_at(walk, json_item(listed, 0), &start, step, &place)); step++) {
            List names = {NULL, 0, 0};
            const char *path = clfarm_path(arena, folder, inside);
            if (!clfarm_list_pasted(arena, path, &words, &names))
                return clfarm_format(arena, "cannot list %s", *path ? path : ".");
            for (size_t i = 0; i < names.count; i++)
                if (!clfarm_get(&known, clfarm_path(arena, inside, TEXT_AT(names, i))))
                    return clfarm_format(arena, NEW_FILE,
                                         clfarm_path(arena, path, TEXT_AT(names, i)));
        }
    }
    return NULL;
}

static bool is_new(Walk *walk, const char *what, int64_t number, const Visit *visit) {
    const char *key = clfarm_format(walk->arena, "%s %lld %ld %s", what, (long long)number,
                                    visit->place, visit->real_folder);
    return clfarm_add(walk->arena, &walk->seen, key);
}

static const char *visit_file(Walk *walk, const Visit *visit) {
    Arena *arena = walk->arena;
    const Json *entry = visit->entry, *hashes = clfarm_member(entry, "hashes");
    const Json *spelled = clfarm_member(entry, "path");
    if (visit->header && spelled && !equal(json_text(spelled), visit->path))
        return clfarm_format(arena, "__FILE__ is %s here, but %s in the binary", visit->path,
                             json_text(spelled));
    if (!is_new(walk, visit->identity, visit->number, visit)) return NULL;
    if (visit->header && !json_has_text(hashes, hash_of(arena, visit->header, false)) &&
        (walk->path->call || !json_has_text(hashes, hash_of(arena, visit->header, true))))
        return clfarm_format(arena, CHANGED_FILE, visit->path);
    clfarm_append(arena, &walk->visits, visit);
    const char *number = clfarm_format(arena, "%lld", (long long)number_of(entry, "file"));
    if (!clfarm_get(&walk->match->paths, number))
        clfarm_put(arena, &walk->match->paths, number, visit->path);
    const char *change = probe_all(walk, entry, visit);
    EACH(each, clfarm_member(entry, "scopes")) {
        const Json *scopes = clfarm_member(walk->match->manifest, "scopes");
        const Json *scope = json_item(scopes, (uint64_t)each->number);
        if (change || !is_new(walk, "scope", each->number, visit)) continue;
        if (!(change = new_name(walk, scope, visit))) change = probe_all(walk, scope, visit);
    }
    return change;
}

/* Whether a file that was one is now two, or the reverse, where a compiler can tell. */
static const char *changed_link(Walk *walk, bool by_identity) {
    Map first = {NULL, 0, 0};
    for (size_t i = 0; i < walk->visits.count; i++) {
        const Visit *visit = (const Visit *)walk->visits.items[i];
        const Json *entry = visit->entry;
        int64_t file = number_of(entry, "file");
        const char *key =
            by_identity ? visit->identity : clfarm_format(walk->arena, "%lld", (long long)file);
        if (!clfarm_get(&first, key)) clfarm_put(walk->arena, &first, key, visit);
        const Visit *other = (const Visit *)clfarm_get(&first, key);
        bool was_one = file == number_of(other->entry, "file");
        if (was_one == equal(visit->identity, other->identity)) continue;
        /* Clang looks beside the path by which it first met a file. */
        bool moved = !was_one && !equal(visit->real_folder, other->real_folder);
        bool includes =
            json_count(clfarm_member(entry, "probes")) || clfarm_member(entry, "scopes");
        if (number_of(entry, "once") || (moved && includes))
            return clfarm_format(walk->arena, "%s and %s %s the same file when the binary was built",
                                 other->path, visit->path, was_one ? "were" : "were not");
    }
    return NULL;
}

static const char *add_handed_headers(Walk *walk, const DriverCall *call) {
    const Json *expected = clfarm_member(walk->match->manifest, "headers");
    if (json_count(expected) != call->header_count)
        return "the binary was built with a different number of embedded headers";
    EACH(each, expected) {
        const char *name = call->header_names[each_index];
        Visit *visit = add_visit(walk, json_number(json_item(each, 1)), name,
                                 clfarm_folder_of(walk->arena, name));
        const char *hash = clfarm_sha256(walk->arena, call->headers[each_index]);
        if (!equal(name, json_text(json_item(each, 0))) ||
            !json_has_text(clfarm_member(visit->entry, "hashes"), hash))
            return clfarm_format(walk->arena, CHANGED_FILE, name);
    }
    return NULL;
}

const char *clfarm_changed_header(Search *search, Match *match, const IncludePath *path) {
    Walk walk = {search, search->arena, match, path, {NULL, 0, 0}, {NULL, 0, 0}, {NULL, 0, 0}};
    const char *change = path->call ? add_handed_headers(&walk, path->call) : NULL;
    add_visit(&walk, 0, "", path->source_folder);
    while (!change && walk.waiting.count) {
        if (walk.visits.count > MAX_VISITS) return "the program has too many headers";
        change = visit_file(&walk, (const Visit *)walk.waiting.items[--walk.waiting.count]);
    }
    if (!change) change = changed_link(&walk, true);
    return change ? change : changed_link(&walk, false);
}
