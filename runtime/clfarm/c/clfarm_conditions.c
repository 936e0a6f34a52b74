/* Conditions on a device and its process, as devices/conditions.py writes them. */
#include "clfarm_lookup.h"

bool clfarm_matches(Arena *arena, const Json *pattern, const char *text, List *gaps) {
    if (!json_count(pattern)) return false;
    EACH(each, pattern) {
        const char *piece = json_text(each), *at = text;
        size_t length = strlen(piece), left = strlen(text);
        if (length > left) return false;
        if (each_index) {
            at = each_index + 1 == json_count(pattern) ? text + left - length : strstr(text, piece);
            if (at && gaps)
                clfarm_append(arena, gaps, clfarm_copy(arena, text, (size_t)(at - text)));
        }
        if (!at || !starts_with(at, piece)) return false;
        text = at + length;
    }
    return !*text;
}

static bool matches_any(const Json *patterns, const char *text) {
    EACH(pattern, patterns) {
        if (clfarm_matches(NULL, pattern, text, NULL)) return true;
    }
    return false;
}

Target clfarm_new_target(Search *search, cl_device_id device) {
    Target target = {search, device, NULL, {NULL, 0, 0}, {NULL, 0, 0}};
    if (device)
        clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof target.platform, &target.platform, NULL);
    return target;
}

static cl_int query(const Target *target, bool of_platform, cl_uint name, size_t room, void *value,
                    size_t *size) {
    if (!target->platform) return CL_INVALID_DEVICE;
    return of_platform ? clGetPlatformInfo(target->platform, name, room, value, size)
                       : clGetDeviceInfo(target->id, name, room, value, size);
}

static List query_words(const Target *target, bool of_platform, cl_uint name) {
    Arena *arena = target->search->arena;
    size_t size = 0;
    if (query(target, of_platform, name, 0, NULL, &size)) size = 0;
    char *text = NEW(arena, char, size + 1);
    if (size && query(target, of_platform, name, size, text, NULL)) *text = '\0';
    return clfarm_split(arena, text, SPACES);
}

const char *clfarm_device_text(Target *target, cl_uint name) {
    List words = query_words(target, false, name);
    return clfarm_join(target->search->arena, &words, " ");
}

static List query_number(const Target *target, cl_uint name, const Json *mask) {
    Arena *arena = target->search->arena;
    union {
        uint32_t narrow;
        uint64_t wide;
    } value = {0};
    size_t size = 0;
    if (query(target, false, name, 0, NULL, &size) || (size != 4 && size != 8) ||
        query(target, false, name, size, &value, NULL))
        return clfarm_split(arena, "", SPACES);
    unsigned long long number = size == 4 ? value.narrow : value.wide;
    if (mask) number &= (unsigned long long)mask->number;
    return clfarm_split(arena, clfarm_format(arena, "%llu", number), SPACES);
}

/* A fact as a set, or as the words of a text. NULL for a kind that a later clfarm knows. */
static const List *ask(Target *target, const Json *condition) {
    Arena *arena = target->search->arena;
    const char *source = text_of(condition, "ask");
    cl_uint name = (cl_uint)number_of(condition, "query");
    const char *key = clfarm_format(arena, "%s %u %lld", source, (unsigned)name,
                                    (long long)number_of(condition, "mask"));
    List *items = (List *)clfarm_get(&target->facts, key);
    if (items) return items;
    items = NEW(arena, List, 1);
    if (equal(source, "platform")) *items = query_words(target, true, name);
    else if (equal(source, "device")) *items = query_words(target, false, name);
    else if (equal(source, "number"))
        *items = query_number(target, name, clfarm_member(condition, "mask"));
    else if (equal(source, "system"))
        *items = clfarm_split(arena, clfarm_system_name(arena), SPACES);
    else if (equal(source, "environment")) *items = clfarm_environment(arena);
    else if (equal(source, "cpu")) *items = clfarm_cpu_features(arena);
    else if (equal(source, "libraries")) *items = clfarm_loaded_libraries(arena);
    else return NULL;
    clfarm_put(arena, &target->facts, key, items);
    return items;
}

/* What the condition tests: the part of a set that it names, in order, or else one text. */
static List tested(Target *target, const Json *condition) {
    Arena *arena = target->search->arena;
    const List *all = ask(target, condition);
    const Json *among = clfarm_member(condition, "among"), *but = clfarm_member(condition, "but");
    List part = {NULL, 0, 0};
    if (all && !among) clfarm_append(arena, &part, clfarm_join(arena, all, " "));
    for (size_t i = 0; all && among && i < all->count; i++) {
        const char *item = TEXT_AT(*all, i);
        if (matches_any(among, item) && !matches_any(but, item) && !clfarm_contains(&part, item))
            clfarm_append(arena, &part, item);
    }
    clfarm_sort(&part, clfarm_by_text);
    return part;
}

const char *clfarm_fact(Target *target, const Json *condition) {
    List items = tested(target, condition);
    return clfarm_join(target->search->arena, &items, "\n");
}

static bool is_met(Target *target, const Json *condition) {
    const Json *is = clfarm_member(condition, "is"), *are = clfarm_member(condition, "are");
    const Json *least = clfarm_member(condition, "at_least");
    if (!ask(target, condition)) return false;
    if (is) return matches_any(is, clfarm_fact(target, condition));
    if (least) {
        const char *number = strpbrk(clfarm_fact(target, condition), DIGITS);
        return number && strtoll(number, NULL, 10) >= least->number;
    }
    List items = tested(target, condition);
    for (size_t i = 0; i < items.count; i++)
        if (!json_has_text(are, TEXT_AT(items, i))) return false;
    return json_type(are) == JSON_ARRAY && items.count == json_count(are);
}

const Json *clfarm_unmet(Target *target, const Json *conditions) {
    static const Json unreadable = {JSON_NULL, "", NULL, 0, {NULL, 0, 0}};
    if (!json_count(conditions)) return &unreadable;
    EACH(condition, conditions) {
        if (!is_met(target, condition)) return condition;
    }
    return NULL;
}

const char *clfarm_difference(Target *target, const Json *condition) {
    Arena *arena = target->search->arena;
    const char *label = text_of(condition, "label");
    const Json *are = clfarm_member(condition, "are");
    List items = tested(target, condition), pieces = {NULL, 0, 0};
    for (size_t i = 0; are && i < items.count; i++)
        if (!json_has_text(are, TEXT_AT(items, i)))
            return clfarm_format(arena, "%s is in %s here, and was not on the farm",
                                 TEXT_AT(items, i), label);
    EACH(item, are) {
        if (!clfarm_contains(&items, json_text(item)))
            return clfarm_format(arena, "%s is missing from %s here", json_text(item), label);
    }
    EACH(piece, json_item(clfarm_member(condition, "is"), 0))
        clfarm_append(arena, &pieces, json_text(piece));
    return clfarm_format(arena, "%s is '%s' here%s%s%s", label, clfarm_fact(target, condition),
                         pieces.count ? ", not '" : "", clfarm_join(arena, &pieces, "*"),
                         pieces.count ? "'" : "");
}
