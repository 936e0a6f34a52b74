/* Saying what came of a lookup. */
#include "clfarm_lookup.h"

/* In the order of clfarm_kind. A miss that came closer to a hit weighs more. */
static const struct {
    const char *name;
    int weight;
} KINDS[] = {
    {"hit", 0},
    {"not-installed", 1},
    {"source-changed", 3},
    {"options-changed", 2},
    {"driver-changed", 6},
    {"other-device", 5},
    {"incompatible", 7},
    {"expected-failure", 10},
    {"damaged", 9},
    {"newer-format", 8},
    {"rejected", 11},
    {"unsupported", 4},
};

const char *clfarm_kind_name(clfarm_kind kind) {
    return (size_t)kind < sizeof KINDS / sizeof *KINDS ? KINDS[kind].name : "unknown";
}

void clfarm_miss(Search *search, clfarm_kind kind, const char *reason) {
    if (KINDS[kind].weight <= KINDS[search->kind].weight) return;
    search->kind = kind;
    search->reason = reason;
}

void clfarm_miss_damaged(Search *search, const char *path) {
    clfarm_miss(search, CLFARM_DAMAGED,
                clfarm_format(search->arena, "%s is damaged or missing; install it again", path));
}

void clfarm_miss_rejected(Search *search, const char *why) {
    clfarm_miss(search, CLFARM_REJECTED,
                clfarm_format(search->arena, "the driver refused the installed binary: %s", why));
}

bool clfarm_switch(Arena *arena, const char *variable, bool otherwise) {
    const char *value = clfarm_lower_case(arena, clfarm_setting(arena, variable));
    char word[8] = "";
    if (sscanf(value, "%7s", word) != 1) return otherwise;
    return !equal(word, "0") && !equal(word, "false") && !equal(word, "no") && !equal(word, "off");
}

const char *clfarm_printable(Arena *arena, const char *text) {
    char *shown = NEW(arena, char, 4 * strlen(text) + 1), *to = shown;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        /* U+0080 to U+009F are controls too. */
        bool is_control =
            *at < ' ' || *at == 0x7f || (*at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0);
        if (is_control) to += snprintf(to, 5, "\\x%02x", *at == 0xc2 ? *++at : *at);
        else *to++ = (char)*at;
    }
    return shown;
}

/* A program that is given as text is called after its first kernel. */
static const char *name_of(Arena *arena, Bytes source) {
    const char *text = clfarm_copy(arena, source.at, source.size), *at = text;
    for (; (at = strpbrk(at, "kK")); at++) {
        if (!starts_with(at, "kernel") && !starts_with(at, "KERNEL")) continue;
        const char *rest = at + strspn(at, WORD_CHARACTERS);
        rest += strspn(rest, SPACES);
        /* Attributes, such as __attribute__((reqd_work_group_size(8, 1, 1))). */
        while (!starts_with(rest, "void") && rest[strspn(rest, WORD_CHARACTERS)] == '(') {
            int depth = 0;
            rest = strchr(rest, '(');
            do depth += (*rest == '(') - (*rest == ')');
            while (*++rest && depth);
            rest += strspn(rest, SPACES);
        }
        if (!starts_with(rest, "void") || !one_of(rest[4], SPACES)) continue;
        rest += 4 + strspn(rest + 4, SPACES);
        if (one_of(*rest, WORD_CHARACTERS))
            return clfarm_copy(arena, rest, strspn(rest, WORD_CHARACTERS));
    }
    return "<source>";
}

const char *clfarm_unfinished(const Binary *binary, bool generic) {
    const char *note = text_of(binary->label, "unfinished");
    /* The first release said this of every binary of PoCL's. */
    return generic || starts_with(note, "PoCL compiles each local size") ? "" : note;
}

void clfarm_log(Target *target, Bytes source, const Binary *binary, bool generic) {
    Search *search = target->search;
    Arena *arena = search->arena;
    if (!clfarm_switch(arena, "CLFARM_LOG", false)) return;
    const char *word = binary                                    ? "hit"
                       : search->kind == CLFARM_EXPECTED_FAILURE ? "expected failure"
                                                                 : "miss";
    const char *said = binary ? clfarm_unfinished(binary, generic) : search->reason;
    const char *family = binary ? binary->family : "";
    const char *line =
        clfarm_format(arena, "%s %s on %s%s%s%s%s", word, name_of(arena, source),
                      clfarm_device_text(target, CL_DEVICE_NAME), *family ? ", from family " : "",
                      family, *said ? ": " : "", said);
    fprintf(stderr, "clfarm: %s\n", clfarm_printable(arena, line));
}

const char *clfarm_refusal(Target *target, Bytes source, const Binary *binary, bool generic) {
    Search *search = target->search;
    Arena *arena = search->arena;
    if (!clfarm_switch(arena, "CLFARM_REQUIRE_PREBUILT", false) ||
        (binary ? !*clfarm_unfinished(binary, generic) : search->kind == CLFARM_EXPECTED_FAILURE))
        return NULL;
    const char *text = clfarm_format(
        arena, "%s is not %s for %s: %s; CLFARM_REQUIRE_PREBUILT forbids compiling it",
        name_of(arena, source), binary ? "finished" : "prebuilt",
        clfarm_device_text(target, CL_DEVICE_NAME),
        binary ? clfarm_unfinished(binary, generic) : search->reason);
    text = clfarm_printable(arena, text);
    fprintf(stderr, "clfarm: %s\n", text);
    return text;
}
