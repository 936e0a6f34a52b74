/* What every file of the library needs: memory, text, JSON, hashes and the operating system.
 * Include it first. It is not for applications. */
#ifndef CLFARM_PRIVATE_H
#define CLFARM_PRIVATE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
#ifndef _CRT_SECURE_NO_WARNINGS
#define _CRT_SECURE_NO_WARNINGS
#endif
/* Whatever the application asks for, the library makes only the calls of OpenCL 1.2. */
#undef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120

#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clfarm.h"

#if defined(__GNUC__) && !defined(_WIN32)
#define PRINTS(text, first) __attribute__((format(printf, text, first)))
#define INTERNAL __attribute__((visibility("hidden")))
#else
#define PRINTS(text, first)
#define INTERNAL
#endif

/* `clfarm run` sets the first, and also the second if it records, counts or fetches. */
#define SOCKET_VARIABLE "CLFARM_RUN_SOCKET"
#define RECORD_VARIABLE "CLFARM_RUN_RECORDS"

/* Memory. All that one call takes is freed at its end. If there is none left, the call jumps to
 * `exhausted`, so no other code tests for that. */

typedef struct Block Block;
typedef struct {
    Block *newest;
    jmp_buf exhausted;
} Arena;

INTERNAL void *clfarm_allocate(Arena *arena, size_t count, size_t size); /* Zeroed. */
#define NEW(arena, Type, count) ((Type *)clfarm_allocate(arena, count, sizeof(Type)))
/* Has `action` called when the arena is freed, or by clfarm_run_deferred. */
INTERNAL void clfarm_defer(Arena *arena, void (*action)(void *), void *argument);
/* Runs what was deferred since `mark` was the newest block, the last first. */
INTERNAL void clfarm_run_deferred(Arena *arena, const Block *mark);
INTERNAL void clfarm_cancel_deferred(Arena *arena, const Block *mark);
INTERNAL void clfarm_free_since(Arena *arena, const Block *mark);

typedef struct {
    void **items;
    size_t count, capacity;
} List;
INTERNAL void clfarm_append(Arena *arena, List *list, const void *item);
INTERNAL void clfarm_sort(List *list, int (*compare)(const void *, const void *));
INTERNAL int clfarm_by_text(const void *one, const void *other);
#define TEXT_AT(list, index) ((const char *)(list).items[index])

/* From text to anything but NULL. It keeps the caller's keys. */
typedef struct {
    struct Slot *slots;
    size_t count, capacity;
} Map;
INTERNAL void *clfarm_get(const Map *map, const char *key);
INTERNAL void clfarm_put(Arena *arena, Map *map, const char *key, const void *value);
/* Whether the key is new. */
INTERNAL bool clfarm_add(Arena *arena, Map *map, const char *key);

/* Text. */

#define SPACES " \t\n\r\f\v"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define WORD_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

typedef struct {
    const char *at;
    size_t size;
} Bytes;

INTERNAL char *clfarm_copy(Arena *arena, const char *text, size_t size); /* Adds a NUL. */
INTERNAL char *clfarm_format(Arena *arena, const char *format, ...) PRINTS(2, 3);
INTERNAL char *clfarm_join(Arena *arena, const List *texts, const char *separator);
INTERNAL List clfarm_split(Arena *arena, const char *text, const char *separators);
INTERNAL char *clfarm_lower_case(Arena *arena, const char *text); /* Of ASCII letters only. */
INTERNAL bool clfarm_contains(const List *texts, const char *text);
INTERNAL const char *clfarm_find_bytes(Bytes within, const char *text);

static inline bool equal(const char *one, const char *other) { return !strcmp(one, other); }
static inline bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}
static inline bool one_of(char character, const char *set) {
    return character && strchr(set, character);
}
static inline bool only(const char *text, const char *set) { return !text[strspn(text, set)]; }
static inline Bytes bytes_of(const char *text) {
    Bytes bytes = {text, strlen(text)};
    return bytes;
}

/* JSON. A value that is missing, or of another type, reads as empty, so a reader cannot fail. */

typedef enum { JSON_NULL, JSON_NUMBER, JSON_TEXT, JSON_ARRAY, JSON_OBJECT } JsonType;
typedef struct Json {
    JsonType type;
    const char *name; /* Of a member of an object. */
    const char *text;
    int64_t number; /* The whole part. True is 1, and false 0. */
    List items;
} Json;

/* NULL if the bytes are not one JSON value. */
INTERNAL const Json *clfarm_parse_json(Arena *arena, Bytes bytes);
INTERNAL const Json *clfarm_member(const Json *object, const char *name);

static inline JsonType json_type(const Json *json) { return json ? json->type : JSON_NULL; }
static inline size_t json_count(const Json *json) { return json ? json->items.count : 0; }
static inline const Json *json_item(const Json *json, uint64_t index) {
    return index < json_count(json) ? (const Json *)json->items.items[index] : NULL;
}
static inline const char *json_text(const Json *json) {
    return json && json->text ? json->text : "";
}
static inline int64_t json_number(const Json *json) { return json ? json->number : 0; }
static inline const char *text_of(const Json *object, const char *name) {
    return json_text(clfarm_member(object, name));
}
static inline int64_t number_of(const Json *object, const char *name) {
    return json_number(clfarm_member(object, name));
}
static inline bool json_has_text(const Json *array, const char *text) {
    for (size_t i = 0; i < json_count(array); i++)
        if (equal(json_text(json_item(array, i)), text)) return true;
    return false;
}
/* Loops over the items of an array, or the members of an object. */
#define EACH(item, json)                                                                 \
    for (const Json *item##_in = (json), *item = item##_in; item##_in; item##_in = NULL) \
        for (size_t item##_index = 0; (item = json_item(item##_in, item##_index)); item##_index++)

/* SHA-256, as 64 hexadecimal digits. */
INTERNAL const char *clfarm_sha256(Arena *arena, Bytes bytes);

/* Paths. */

#ifdef _WIN32
#define HAS_DRIVES true
#define IGNORES_CASE true
#define SEPARATORS "/\\"
#define LIST_SEPARATOR ";"
#else
#define HAS_DRIVES false
#define IGNORES_CASE false
#define SEPARATORS "/"
#define LIST_SEPARATOR ":"
#endif

INTERNAL bool clfarm_is_absolute(const char *path);
/* `name` itself if it is absolute, or if the folder is "". */
INTERNAL const char *clfarm_path(Arena *arena, const char *folder, const char *name);
INTERNAL const char *clfarm_folder_of(Arena *arena, const char *path);
INTERNAL const char *clfarm_with_slashes(Arena *arena, const char *path);
/* In lower case, if this system's file names ignore case. */
INTERNAL const char *clfarm_folded(Arena *arena, const char *name);

/* The operating system. clfarm_files.c and clfarm_system.c have these for POSIX, and the two
 * clfarm_windows files for Windows. */

typedef enum { FILE_ABSENT, FILE_REGULAR, FILE_FOLDER, FILE_OTHER } FileType;
typedef struct {
    FileType type;        /* Links are followed. What cannot be looked at is FILE_OTHER. */
    const char *identity; /* The same for every path to one file. */
    double modified;
    unsigned long long size;
} FileInfo;

INTERNAL FileInfo clfarm_file_info(Arena *arena, const char *path);
INTERNAL bool clfarm_is_link(Arena *arena, const char *path);
/* A regular file of at most `limit` bytes, with a NUL after it. Otherwise `at` is NULL. */
INTERNAL Bytes clfarm_read_file(Arena *arena, const char *path, size_t limit);
/* Adds the names in a folder, in order. False if it is there but cannot be listed. */
INTERNAL bool clfarm_list_folder(Arena *arena, const char *path, List *names);
/* Writes all or nothing. Unless `replace` is set, a file that is there stays as it is. */
INTERNAL bool clfarm_write_file(Arena *arena, const char *path, Bytes bytes, bool replace);
INTERNAL void clfarm_make_folders(Arena *arena, const char *path);
/* An absolute path, in which ".." leads where it does for a compiler. Or NULL. */
INTERNAL const char *clfarm_real_path(Arena *arena, const char *path);
/* A path to the folder that any driver takes as one word while the arena lives, or NULL. */
INTERNAL const char *clfarm_plain_path(Arena *arena, const char *folder);

/* A variable of clfarm's or of the user's folders: "" if it is unset, or the process privileged. */
INTERNAL const char *clfarm_setting(Arena *arena, const char *name);
INTERNAL const char *clfarm_account_folder(Arena *arena); /* Whatever HOME says. */
INTERNAL const char *clfarm_user_folder(Arena *arena);
INTERNAL const char *clfarm_data_folder(Arena *arena); /* Where applications keep a user's data. */
INTERNAL List clfarm_environment(Arena *arena);
INTERNAL const char *clfarm_system_name(Arena *arena);
INTERNAL List clfarm_cpu_features(Arena *arena);
INTERNAL List clfarm_loaded_libraries(Arena *arena); /* Each as "NAME, SIZE bytes". */
INTERNAL bool clfarm_random(void *bytes, size_t size);
INTERNAL double clfarm_seconds(void); /* From any start, and never backwards. */
INTERNAL void clfarm_pause(void);     /* For a moment. */

/* Each is held until the deferred actions run. The lock of a file is given up after `seconds`. */
typedef enum { LOCK_CHECK, LOCK_TABLES, LOCK_COUNT } LockName;
INTERNAL void clfarm_lock(Arena *arena, LockName name);
INTERNAL bool clfarm_lock_file(Arena *arena, const char *path, double seconds);

#endif
