/* Build options, read and handed to a driver as programs/options.py does it. */
#include "clfarm_lookup.h"

#define NAME_CHARACTERS WORD_CHARACTERS "$"
/* Drivers split their options at white space, and disagree on quotes and backslashes. */
#define PASSABLE NAME_CHARACTERS "=.,:;#(){}[]<>+*/%&|^~!?-"
#define QUOTES "\"'"

/* The quote that closes this one, or NULL. If no other does, an escaped one must. */
static const char *closing_quote(const char *open) {
    if (*open == '\'') return strchr(open + 1, '\'');
    const char *escaped = NULL;
    for (const char *at = open + 1; *at; at++) {
        if (*at == '"') return at;
        if (at[0] == '\\' && at[1] == '"') escaped = ++at;
    }
    return escaped;
}

static bool split_as_a_shell(Arena *arena, const char *at, List *words) {
    char *to = NEW(arena, char, strlen(at) + 1);
    while (*(at += strspn(at, SPACES))) {
        clfarm_append(arena, words, to);
        while (*at && !one_of(*at, SPACES)) {
            if (one_of(*at, QUOTES)) {
                const char *end = closing_quote(at);
                if (!end) return false;
                for (at++; at < end; *to++ = *at++)
                    if (*end == '"' && at[0] == '\\' && at[1] == '"' && at + 1 < end) at++;
                at++;
            } else {
                if (at[0] == '\\' && one_of(at[1], QUOTES)) at++;
                *to++ = *at++;
            }
        }
        to++;
    }
    return true;
}

static bool is_quoted(const char *word) {
    size_t length = strlen(word);
    return length > 1 && word[0] == '"' && word[length - 1] == '"';
}

static bool parse(Arena *arena, const List *words, Options *options) {
    List macros = {NULL, 0, 0}, *flags = &options->arguments;
    for (size_t i = 0; i < words->count; i++) {
        const char *word = TEXT_AT(*words, i);
        if (equal(word, "-D") || equal(word, "-U") || equal(word, "-I")) {
            if (++i == words->count || !*TEXT_AT(*words, i)) return false;
            word = clfarm_format(arena, "%s%s", word, TEXT_AT(*words, i));
        }
        if (starts_with(word, "-I")) {
            const char *folder = word + 2;
            if (is_quoted(folder)) folder = clfarm_copy(arena, folder + 1, strlen(folder) - 2);
            else clfarm_append(arena, &options->unquoted_folders, folder);
            clfarm_append(arena, &options->folders, folder);
        } else if (starts_with(word, "-D") && !strchr(word, '=')) {
            clfarm_append(arena, &macros, clfarm_format(arena, "%s=1", word));
        } else if (starts_with(word, "-D") || starts_with(word, "-U")) {
            clfarm_append(arena, &macros, word);
        } else if (*word && only(word, DIGITS) && flags->count) {
            void **last = &flags->items[flags->count - 1];
            *last = clfarm_format(arena, "%s %s", (const char *)*last, word);
        } else {
            clfarm_append(arena, flags, word);
        }
    }
    for (size_t i = 0; i < macros.count; i++) clfarm_append(arena, flags, macros.items[i]);
    return true;
}

bool clfarm_parse_options(Arena *arena, const char *text, Options *options) {
    List words = {NULL, 0, 0};
    memset(options, 0, sizeof *options);
    return split_as_a_shell(arena, text, &words) && parse(arena, &words, options);
}

static bool is_define_or_folder(const char *word) {
    return starts_with(word, "-D") || starts_with(word, "-I");
}

/* Drivers that take tabs and line feeds for spaces do so only between such options as
 * "-D A\n-DB\n". Each other option must have spaces around it. */
static bool splits_at_line_feeds(Arena *arena, const char *text) {
    List runs = clfarm_split(arena, text, " ");
    for (size_t i = 0; i < runs.count; i++) {
        const char *run = TEXT_AT(runs, i), *before = i ? TEXT_AT(runs, i - 1) : "";
        if (!strpbrk(run, "\t\n")) continue;
        if (one_of(*run, "\t\n")) return false;
        List words = clfarm_split(arena, run, "\t\n");
        for (size_t k = equal(before, "-D") || equal(before, "-I"); k < words.count; k++)
            if (!is_define_or_folder(TEXT_AT(words, k)) || !TEXT_AT(words, k)[2]) return false;
    }
    return true;
}

/* The length of -I "folder" at the start of the text, or 0. */
static size_t quoted_folder(const char *text) {
    if (!starts_with(text, "-I")) return 0;
    const char *open = text + 2 + strspn(text + 2, " ");
    const char *end = *open == '"' ? strchr(open + 1, '"') : NULL;
    return end && end > open + 1 && (!end[1] || end[1] == ' ') ? (size_t)(end + 1 - text) : 0;
}

bool clfarm_parse_driver_options(Arena *arena, const char *text, Options *options) {
    List words = {NULL, 0, 0};
    memset(options, 0, sizeof *options);
    options->needs_line_feeds = strpbrk(text, "\t\n") != NULL;
    if (strpbrk(text, "\\\r\f\v") || !splits_at_line_feeds(arena, text)) return false;
    for (size_t length; *(text += strspn(text, SPACES)); text += length) {
        const char *word;
        if ((length = quoted_folder(text))) {
            const char *open = strchr(text, '"');
            word = clfarm_format(arena, "-I%.*s", (int)(text + length - open), open);
        } else {
            word = clfarm_copy(arena, text, length = strcspn(text, SPACES));
            if (strpbrk(word, QUOTES) || starts_with(word, "-U")) return false;
        }
        clfarm_append(arena, &words, word);
    }
    return parse(arena, &words, options);
}

/* The macro that -DNAME(PARAMETERS)=VALUE or -UNAME is about, or NULL for any other argument. */
static const char *macro_of(Arena *arena, const char *argument) {
    if (starts_with(argument, "-U")) return argument + 2;
    if (!starts_with(argument, "-D") || one_of(argument[2], DIGITS)) return NULL;
    size_t length = strspn(argument + 2, NAME_CHARACTERS);
    const char *rest = argument + 2 + length;
    if (*rest == '(') {
        rest += 1 + strspn(rest + 1, NAME_CHARACTERS ",. ");
        if (*rest++ != ')') return NULL;
    }
    return length && *rest == '=' ? clfarm_copy(arena, argument + 2, length) : NULL;
}

static void add_macro(Arena *arena, const char *name, const List *defines, List *passed,
                      List *prelude) {
    bool passable = defines->count > 0;
    for (size_t i = 0; i < defines->count; i++) passable &= only(TEXT_AT(*defines, i), PASSABLE);
    if (!passable) clfarm_append(arena, prelude, clfarm_format(arena, "#undef %s\n", name));
    for (size_t i = 0; i < defines->count; i++) {
        const char *define = TEXT_AT(*defines, i), *value = strchr(define, '=') + 1;
        /* As with -D, a line break ends the value. The empty line ends one with a backslash. */
        const char *line = clfarm_format(arena, "#define %.*s %.*s\n\n", (int)(value - define - 3),
                                         define + 2, (int)strcspn(value, "\r\n"), value);
        clfarm_append(arena, passable ? passed : prelude, passable ? define : line);
    }
}

static const char *folder_option(Arena *arena, const char *folder) {
    folder = clfarm_with_slashes(arena, folder);
    if (!strpbrk(folder, SPACES QUOTES "\\"))
        return clfarm_format(arena, "-I%s", *folder ? folder : ".");
    if (clfarm_file_info(arena, folder).type == FILE_ABSENT) return NULL;
    const char *plain = clfarm_plain_path(arena, folder);
    return clfarm_format(arena, plain ? "-I%s" : "-I\"%s\"", plain ? plain : folder);
}

const char *clfarm_for_driver(Arena *arena, const Options *options, const char **prelude) {
    List passed = {NULL, 0, 0}, lines = {NULL, 0, 0}, names = {NULL, 0, 0};
    Map macros = {NULL, 0, 0};
    for (size_t i = 0; i < options->arguments.count; i++) {
        const char *argument = TEXT_AT(options->arguments, i), *name = macro_of(arena, argument);
        if (!name) {
            clfarm_append(arena, &passed, argument);
            continue;
        }
        if (!clfarm_get(&macros, name)) {
            clfarm_put(arena, &macros, name, NEW(arena, List, 1));
            clfarm_append(arena, &names, name);
        }
        List *defines = (List *)clfarm_get(&macros, name);
        if (argument[1] == 'U') defines->count = 0;
        else clfarm_append(arena, defines, argument);
    }
    for (size_t i = 0; i < names.count; i++) {
        const char *name = TEXT_AT(names, i);
        add_macro(arena, name, (const List *)clfarm_get(&macros, name), &passed, &lines);
    }
    for (size_t i = 0; i < options->folders.count; i++) {
        const char *option = folder_option(arena, TEXT_AT(options->folders, i));
        if (option) clfarm_append(arena, &passed, option);
    }
    /* Some drivers search the working directory unasked, so all are made to. */
    clfarm_append(arena, &passed, "-I.");
    if (lines.count) clfarm_append(arena, &lines, "#line 1\n");
    *prelude = clfarm_join(arena, &lines, "");
    return clfarm_join(arena, &passed, " ");
}
