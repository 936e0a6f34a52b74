/* The arena, and the lists, maps and texts that live in it. */
#include "clfarm_private.h"

#include <stdarg.h>

/* Each allocation is the system's own, so that a memory checker sees its bounds. */
struct Block {
    Block *older;
    void (*action)(void *);
    union {
        void *argument;
        long double alignment;
    } last;
};

static Block *add_block(Arena *arena, size_t size) {
    Block *block = (Block *)calloc(1, sizeof(Block) + size);
    if (block) {
        block->older = arena->newest;
        arena->newest = block;
    }
    return block;
}

void *clfarm_allocate(Arena *arena, size_t count, size_t size) {
    Block *block = count < SIZE_MAX / 4 / size ? add_block(arena, count * size) : NULL;
    if (!block) longjmp(arena->exhausted, 1);
    return block + 1;
}

void clfarm_defer(Arena *arena, void (*action)(void *), void *argument) {
    Block *block = add_block(arena, 0);
    if (!block) {
        action(argument);
        longjmp(arena->exhausted, 1);
    }
    block->action = action;
    block->last.argument = argument;
}

void clfarm_run_deferred(Arena *arena, const Block *mark) {
    for (Block *block = arena->newest; block != mark; block = block->older) {
        if (block->action) block->action(block->last.argument);
        block->action = NULL;
    }
}

void clfarm_cancel_deferred(Arena *arena, const Block *mark) {
    for (Block *block = arena->newest; block != mark; block = block->older) block->action = NULL;
}

void clfarm_free_since(Arena *arena, const Block *mark) {
    clfarm_run_deferred(arena, mark);
    while (arena->newest != mark) {
        Block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}

void clfarm_append(Arena *arena, List *list, const void *item) {
    if (list->count == list->capacity) {
        void **items = NEW(arena, void *, 2 * list->capacity + 4);
        if (list->count) memcpy(items, list->items, list->count * sizeof *items);
        list->items = items;
        list->capacity = 2 * list->capacity + 4;
    }
    list->items[list->count++] = (void *)item;
}

void clfarm_sort(List *list, int (*compare)(const void *, const void *)) {
    if (list->count) qsort(list->items, list->count, sizeof *list->items, compare);
}

int clfarm_by_text(const void *one, const void *other) {
    return strcmp(*(char *const *)one, *(char *const *)other);
}

struct Slot {
    const char *key;
    const void *value;
};

static struct Slot *slot_for(const Map *map, const char *key) {
    uint64_t hash = 14695981039346656037u; /* FNV-1a */
    for (const char *at = key; *at; at++) hash = (hash ^ (unsigned char)*at) * 1099511628211u;
    size_t index = (size_t)(hash % map->capacity);
    while (map->slots[index].key && !equal(map->slots[index].key, key))
        index = (index + 1) % map->capacity;
    return &map->slots[index];
}

void *clfarm_get(const Map *map, const char *key) {
    return map->count ? (void *)slot_for(map, key)->value : NULL;
}

void clfarm_put(Arena *arena, Map *map, const char *key, const void *value) {
    if (2 * map->count >= map->capacity) {
        Map larger = {NULL, map->count, 4 * map->count + 17};
        larger.slots = NEW(arena, struct Slot, larger.capacity);
        for (size_t i = 0; i < map->capacity; i++)
            if (map->slots[i].key) *slot_for(&larger, map->slots[i].key) = map->slots[i];
        *map = larger;
    }
    struct Slot *slot = slot_for(map, key);
    map->count += !slot->key;
    slot->key = key;
    slot->value = value;
}

bool clfarm_add(Arena *arena, Map *map, const char *key) {
    if (clfarm_get(map, key)) return false;
    clfarm_put(arena, map, key, key);
    return true;
}

char *clfarm_copy(Arena *arena, const char *text, size_t size) {
    char *copy = NEW(arena, char, size + 1);
    if (size) memcpy(copy, text, size);
    return copy;
}

char *clfarm_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (size < 0) longjmp(arena->exhausted, 1);
    char *text = NEW(arena, char, (size_t)size + 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)size + 1, format, arguments);
    va_end(arguments);
    return text;
}

char *clfarm_join(Arena *arena, const List *texts, const char *separator) {
    size_t size = 1, gap = strlen(separator);
    for (size_t i = 0; i < texts->count; i++) size += strlen(TEXT_AT(*texts, i)) + gap;
    char *joined = NEW(arena, char, size), *end = joined;
    for (size_t i = 0; i < texts->count; i++) {
        size_t length = strlen(TEXT_AT(*texts, i));
        if (i) end = (char *)memcpy(end, separator, gap) + gap;
        end = (char *)memcpy(end, texts->items[i], length) + length;
    }
    return joined;
}

List clfarm_split(Arena *arena, const char *text, const char *separators) {
    List words = {NULL, 0, 0};
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        clfarm_append(arena, &words, clfarm_copy(arena, text, length));
        text += length;
    }
    return words;
}

/* Not tolower, which follows the application's locale. */
char *clfarm_lower_case(Arena *arena, const char *text) {
    char *copy = clfarm_copy(arena, text, strlen(text));
    for (char *at = copy; *at; at++)
        if (*at >= 'A' && *at <= 'Z') *at = (char)(*at - 'A' + 'a');
    return copy;
}

bool clfarm_contains(const List *texts, const char *text) {
    for (size_t i = 0; i < texts->count; i++)
        if (equal(TEXT_AT(*texts, i), text)) return true;
    return false;
}

const char *clfarm_find_bytes(Bytes within, const char *text) {
    size_t length = strlen(text);
    if (!length) return within.at;
    for (size_t i = 0; i + length <= within.size; i++) {
        const char *first =
            (const char *)memchr(within.at + i, *text, within.size - length - i + 1);
        if (!first || !memcmp(first, text, length)) return first;
        i = (size_t)(first - within.at);
    }
    return NULL;
}
