/* The files that a macro could name, as programs/macro_includes.py lists them. */
#include "clfarm_lookup.h"

enum { MAX_DEPTH = 64, MOST_LINKS = 3 };

static bool is_foreign(char byte) { return (unsigned char)byte >= 0x80; }

/* Digits may come from the device's own macros. A byte that is not ASCII may be part of a word or
 * lie between two, so both are allowed: a name too many only costs a hit. */
static bool is_pasted(Arena *arena, const char *name, const Map *words) {
    size_t length = strlen(name);
    bool *reached = NEW(arena, bool, length + 1);
    char *piece = NEW(arena, char, length + 1);
    reached[0] = true;
    for (size_t start = 0; start < length; start++) {
        if (!reached[start]) continue;
        if (!one_of(name[start], WORD_CHARACTERS) || one_of(name[start], DIGITS))
            reached[start + 1] = true;
        for (size_t end = start; one_of(name[end], WORD_CHARACTERS) || is_foreign(name[end]);
             end++) {
            piece[end - start] = name[end];
            piece[end - start + 1] = '\0';
            if (clfarm_get(words, piece)) reached[end + 1] = true;
        }
    }
    return reached[length];
}

static bool is_hidden(const char *name) {
    return *name == '.' || equal(name, "clfarm.lock") || equal(name, "__pycache__");
}

static bool list(Arena *arena, const char *folder, const char *inside, const Map *words,
                 List *names, int depth, int links) {
    List entries = {NULL, 0, 0};
    if (depth > MAX_DEPTH ||
        !clfarm_list_folder(arena, clfarm_path(arena, folder, inside), &entries))
        return false;
    for (size_t i = 0; i < entries.count; i++) {
        const char *entry = TEXT_AT(entries, i);
        if (is_hidden(entry) || !is_pasted(arena, clfarm_folded(arena, entry), words)) continue;
        const char *name = clfarm_path(arena, inside, entry);
        const char *path = clfarm_path(arena, folder, name);
        int left = links - clfarm_is_link(arena, path);
        if (left < 0 || clfarm_file_info(arena, path).type != FILE_FOLDER)
            clfarm_append(arena, names, name);
        else if (!list(arena, folder, name, words, names, depth + 1, left)) return false;
    }
    return true;
}

bool clfarm_list_pasted(Arena *arena, const char *folder, const Map *words, List *names) {
    return list(arena, folder, "", words, names, 0, MOST_LINKS);
}
