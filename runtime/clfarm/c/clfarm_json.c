/* A reader for the JSON that clfarm writes. */
#include "clfarm_private.h"

enum { MAX_DEPTH = 32 };

typedef struct {
    Arena *arena;
    const char *at, *end;
} Reader;

static bool take(Reader *reader, const char *word) {
    size_t length = strlen(word);
    while (reader->at < reader->end && one_of(*reader->at, SPACES)) reader->at++;
    if ((size_t)(reader->end - reader->at) < length || memcmp(reader->at, word, length))
        return false;
    reader->at += length;
    return true;
}

/* The value of \uXXXX, or -1. */
static long code_unit(const char *at, const char *end) {
    char digits[5] = {0};
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u') return -1;
    memcpy(digits, at + 2, 4);
    return strspn(digits, HEX_DIGITS "ABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

static char *put_character(char *to, long code) {
    /* Python writes a byte that is not UTF-8, as in a file's name, as one of these. */
    if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
        *to++ = (char)(code & 0xff);
        return to;
    }
    int following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    *to++ = (char)((0xff80 >> following | code >> 6 * following) & 0xff);
    while (following--) *to++ = (char)(0x80 | (code >> 6 * following & 0x3f));
    return to;
}

static const char *read_text(Reader *reader) {
    static const char escapes[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    size_t size = 0, left = (size_t)(reader->end - reader->at);
    while (size < left && reader->at[size] != '"') size += reader->at[size] == '\\' ? 2 : 1;
    if (size >= left) return NULL;
    const char *at = reader->at, *end = at + size;
    char *text = NEW(reader->arena, char, size + 1), *to = text;
    while (at < end) {
        long code = code_unit(at, end);
        if (code >= 0) {
            long low = code_unit(at += 6, end);
            if (code >> 10 == 0x36 && low >= 0 && low >> 10 == 0x37) {
                code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
                at += 6;
            }
            to = put_character(to, code);
        } else if (*at != '\\') {
            *to++ = *at++;
        } else if (one_of(at[1], escapes)) {
            *to++ = meanings[strchr(escapes, at[1]) - escapes];
            at += 2;
        } else {
            return NULL;
        }
    }
    reader->at = end + 1;
    return text;
}

/* Not strtod, which follows the application's locale. */
static bool read_number(Reader *reader, int64_t *number) {
    bool negative = take(reader, "-");
    const char *start = reader->at;
    for (; reader->at < reader->end && one_of(*reader->at, DIGITS); reader->at++)
        *number = *number >= INT64_MAX / 10 ? INT64_MAX : *number * 10 + (*reader->at - '0');
    if (negative) *number = -*number;
    if (reader->at == start) return false;
    while (reader->at < reader->end && one_of(*reader->at, DIGITS ".eE+-")) reader->at++;
    return true;
}

static Json *read_value(Reader *reader, int depth);

static bool read_items(Reader *reader, Json *json, const char *close, int depth) {
    if (take(reader, close)) return true;
    do {
        const char *name = "";
        if (json->type == JSON_OBJECT &&
            !(take(reader, "\"") && (name = read_text(reader)) && take(reader, ":")))
            return false;
        Json *item = read_value(reader, depth + 1);
        if (!item) return false;
        item->name = name;
        clfarm_append(reader->arena, &json->items, item);
    } while (take(reader, ","));
    return take(reader, close);
}

static Json *read_value(Reader *reader, int depth) {
    Json *json = NEW(reader->arena, Json, 1);
    json->name = "";
    if (depth > MAX_DEPTH) return NULL;
    if (take(reader, "\"")) {
        json->type = JSON_TEXT;
        return (json->text = read_text(reader)) ? json : NULL;
    }
    if (take(reader, "[")) {
        json->type = JSON_ARRAY;
        return read_items(reader, json, "]", depth) ? json : NULL;
    }
    if (take(reader, "{")) {
        json->type = JSON_OBJECT;
        return read_items(reader, json, "}", depth) ? json : NULL;
    }
    if (take(reader, "null")) return json;
    json->type = JSON_NUMBER;
    if (take(reader, "false") || (json->number = take(reader, "true"))) return json;
    return read_number(reader, &json->number) ? json : NULL;
}

const Json *clfarm_parse_json(Arena *arena, Bytes bytes) {
    Reader reader = {arena, bytes.at, bytes.at + bytes.size};
    const Json *json = read_value(&reader, 0);
    return take(&reader, "") && reader.at == reader.end ? json : NULL;
}

const Json *clfarm_member(const Json *object, const char *name) {
    if (json_type(object) != JSON_OBJECT) return NULL;
    EACH(member, object) {
        if (equal(member->name, name)) return member;
    }
    return NULL;
}
