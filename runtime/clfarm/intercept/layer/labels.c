#include "labels.h"

#include "interface.h"

static const char FILE_NAME[] = "clfarm-file-", FOLDER_NAME[] = "/" FOLDER_ALIAS;

static const char *path_of(Arena *arena, const Match *match, const char *number) {
    const char *path =
        clfarm_get(&match->paths, clfarm_copy(arena, number, strspn(number, DIGITS)));
    return path && !*path ? "<source>" : path;
}

static const char *folder_of(const Match *match, long number) {
    const Json *aliases = clfarm_member(match->manifest, "aliases");
    for (size_t i = 0; i < match->gaps.count; i++)
        if ((aliases ? json_number(json_item(aliases, i)) : (int64_t)i) == number)
            return TEXT_AT(match->gaps, i);
    return NULL;
}

const char *log_of(Arena *arena, const Binary *binary) {
    const char *copied = text_of(binary->label, "log");
    List pieces = {0};
    for (const char *at = copied; *at; at++) {
        const char *start = at, *end = NULL, *name = NULL;
        if (starts_with(at, FILE_NAME)) {
            const char *number = at + strlen(FILE_NAME);
            end = number + strspn(number, DIGITS);
            if (starts_with(end, ".h")) name = path_of(arena, binary->match, number), end += 2;
            while (start > copied && !one_of(start[-1], SPACES "'\"<(:=")) start--;
        } else if (starts_with(at, FOLDER_NAME)) {
            const char *number = at + strlen(FOLDER_NAME);
            end = number + strspn(number, DIGITS);
            if (end > number) name = folder_of(binary->match, strtol(number, NULL, 10));
            if (name && *end == '/' && name[strlen(name) - 1] == '/') end++;
        }
        if (!name) continue;
        clfarm_append(arena, &pieces, clfarm_copy(arena, copied, (size_t)(start - copied)));
        clfarm_append(arena, &pieces, name);
        copied = end;
        at = end - 1;
    }
    clfarm_append(arena, &pieces, copied);
    return clfarm_join(arena, &pieces, "");
}

static void add(Arena *arena, List *texts, const Json *value) {
    clfarm_append(arena, texts,
                  json_type(value) == JSON_NUMBER
                      ? clfarm_format(arena, "%lld", (long long)value->number)
                      : json_text(value));
}

Bytes packed_interface(Arena *arena, const Binary *binary) {
    List texts = {0};
    EACH(kernel, clfarm_member(binary->label, "interface")) {
        add(arena, &texts, json_item(kernel, 0));
        add(arena, &texts, json_item(kernel, 1));
        clfarm_append(arena, &texts, clfarm_format(arena, "%zu", json_count(json_item(kernel, 2))));
        EACH(argument, json_item(kernel, 2)) {
            for (int i = 0; i < PER_ARGUMENT; i++) add(arena, &texts, json_item(argument, i));
        }
    }
    size_t size = 0;
    for (size_t i = 0; i < texts.count; i++) size += strlen(TEXT_AT(texts, i)) + 1;
    char *packed = NEW(arena, char, size + 1), *to = packed;
    for (size_t i = 0; i < texts.count; i++) to = stpcpy(to, TEXT_AT(texts, i)) + 1;
    return (Bytes){packed, size};
}
