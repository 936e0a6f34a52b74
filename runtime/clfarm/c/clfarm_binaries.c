/* Choosing a program's binary for a device: its own, or else the best of a family. */
#include "clfarm_lookup.h"

/* A fingerprint's folder that has a binary of one of the programs. */
typedef struct {
    const char *place, *fingerprint, *path;
    const Match *match;
    const Json *rules, *rank;
    size_t order;
} Offer;

static const Json *rules_at(Target *target, const char *place, const char *fingerprint) {
    Search *search = target->search;
    Arena *arena = search->arena;
    const char *path = clfarm_path(arena, place, "rules");
    const Json *rules = (const Json *)clfarm_get(&target->rules, path);
    if (!rules) rules = clfarm_read_document(search, path, "rules");
    if (equal(text_of(rules, "fingerprint"), fingerprint)) {
        clfarm_put(arena, &target->rules, path, rules);
        return rules;
    }
    if (rules || clfarm_file_info(arena, path).type == FILE_ABSENT)
        clfarm_miss_damaged(search, path);
    return NULL;
}

static void add_offers(Target *target, const char *folder, const List *matches, List *offers) {
    Arena *arena = target->search->arena;
    List names = {NULL, 0, 0};
    clfarm_list_folder(arena, folder, &names);
    for (size_t k = 0; k < matches->count; k++) {
        for (size_t i = 0; i < names.count; i++) {
            Offer *offer = NEW(arena, Offer, 1);
            offer->match = (const Match *)matches->items[k];
            offer->fingerprint = TEXT_AT(names, i);
            offer->place = clfarm_path(arena, folder, offer->fingerprint);
            offer->path = clfarm_format(arena, "%s/%s.bin", offer->place, offer->match->id);
            offer->order = offers->count;
            if (only(offer->fingerprint, HEX_DIGITS) &&
                clfarm_file_info(arena, offer->path).type != FILE_ABSENT &&
                (offer->rules = rules_at(target, offer->place, offer->fingerprint)))
                clfarm_append(arena, offers, offer);
        }
    }
}

static bool take_line(Bytes *rest, Bytes *line) {
    const char *end = (const char *)memchr(rest->at, '\n', rest->size);
    if (!end) return false;
    line->at = rest->at;
    line->size = (size_t)(end - rest->at);
    rest->at = end + 1;
    rest->size -= line->size + 1;
    return true;
}

/* The body is a line of ids and sizes, the label as a line of JSON, the code, and the extras. */
static bool split_body(Arena *arena, const Offer *offer, Bytes rest, Binary *binary) {
    Bytes sizes, label;
    if (!take_line(&rest, &sizes) || !take_line(&rest, &label)) return false;
    const char *line = clfarm_copy(arena, sizes.at, sizes.size);
    const char *ids = clfarm_format(arena, "%s %s ", offer->fingerprint, offer->match->id);
    if (!starts_with(line, ids)) return false;
    unsigned long long code = strtoull(line + strlen(ids), NULL, 10);
    if (code > rest.size ||
        !equal(line, clfarm_format(arena, "%s%llu %llu", ids, code, rest.size - code)))
        return false;
    binary->code.at = rest.at;
    binary->code.size = (size_t)code;
    binary->extras.at = rest.at + code;
    binary->extras.size = rest.size - (size_t)code;
    binary->label = clfarm_parse_json(arena, label);
    return json_type(binary->label) == JSON_OBJECT && (code || number_of(binary->label, "failed"));
}

static Binary *read_binary(Search *search, const Offer *offer) {
    Arena *arena = search->arena;
    const char *obstacle = clfarm_obstacle(offer->match, clfarm_member(offer->rules, "traits"));
    if (obstacle) {
        clfarm_miss(search, CLFARM_UNSUPPORTED, obstacle);
        return NULL;
    }
    Bytes body = clfarm_read_hashed(search, offer->path, "binary");
    Binary *binary = NEW(arena, Binary, 1);
    binary->match = offer->match;
    binary->rules = offer->rules;
    binary->family = "";
    if (body.at && split_body(arena, offer, body, binary)) return binary;
    if (body.at) clfarm_miss_damaged(search, offer->path);
    return NULL;
}

static bool failed_on_the_farm(Search *search, const Binary *binary) {
    if (!number_of(binary->label, "failed")) return false;
    clfarm_miss(search, CLFARM_EXPECTED_FAILURE, "it does not compile on the farm either");
    return true;
}

static void miss_device(Target *target, const Offer *offer, const Json *unmet, bool of_family) {
    const char *label = text_of(unmet, "label");
    const char *family = text_of(clfarm_member(offer->rules, "family"), "name");
    bool other = !unmet || !*label || equal(label, "platform") || equal(label, "device");
    const char *reason = clfarm_format(
        target->search->arena, "it is installed for %s%s%s%s", of_family ? "family " : "",
        of_family ? family : text_of(offer->rules, "device"), other ? "" : ", but ",
        other ? "" : clfarm_difference(target, unmet));
    clfarm_miss(target->search, other ? CLFARM_OTHER_DEVICE : CLFARM_DRIVER_CHANGED, reason);
}

/* Sets the offer's rank if the device is of its family. */
static bool is_member(Target *target, Offer *offer) {
    const Json *family = clfarm_member(offer->rules, "family");
    const Json *unmet = clfarm_unmet(target, clfarm_member(family, "conditions"));
    EACH(member, unmet ? NULL : clfarm_member(family, "members")) {
        offer->rank = clfarm_member(member, "rank");
        if (!clfarm_unmet(target, clfarm_member(member, "conditions"))) return true;
    }
    miss_device(target, offer, unmet, true);
    return false;
}

static int best_first(const void *one, const void *other) {
    const Offer *a = *(Offer *const *)one, *b = *(Offer *const *)other;
    for (size_t i = 0; i < json_count(a->rank) || i < json_count(b->rank); i++) {
        int64_t x = json_number(json_item(a->rank, i)), y = json_number(json_item(b->rank, i));
        if (x != y) return x < y ? -1 : 1;
    }
    int by_id = strcmp(a->fingerprint, b->fingerprint);
    return by_id ? by_id : a->order < b->order ? -1 : a->order > b->order;
}

static const Binary *find_in_families(Target *target, List *offers) {
    Search *search = target->search;
    if (offers->count && !clfarm_switch(target->search->arena, "CLFARM_FAMILIES", true)) {
        clfarm_miss(search, CLFARM_INCOMPATIBLE, "families are turned off");
        return NULL;
    }
    clfarm_sort(offers, best_first);
    for (size_t i = 0; i < offers->count; i++) {
        const Offer *offer = (const Offer *)offers->items[i];
        Binary *binary = read_binary(search, offer);
        if (!binary) continue;
        binary->family = text_of(clfarm_member(offer->rules, "family"), "name");
        const char *reason = clfarm_incompatible(target, offer->place, binary);
        if (reason) clfarm_miss(search, CLFARM_INCOMPATIBLE, reason);
        else if (!failed_on_the_farm(search, binary)) return binary;
    }
    return NULL;
}

const Binary *clfarm_find_binary(Target *target, const List *matches) {
    Search *search = target->search;
    List offers = {NULL, 0, 0}, of_families = {NULL, 0, 0};
    for (size_t i = 0; matches->count && i < search->folders.count; i++)
        add_offers(target, TEXT_AT(search->folders, i), matches, &offers);
    if (matches->count && !offers.count)
        clfarm_miss(search, CLFARM_OTHER_DEVICE, "the program has a manifest, but no binary");
    for (size_t i = 0; i < offers.count; i++) {
        Offer *offer = (Offer *)offers.items[i];
        const Json *exact = clfarm_member(offer->rules, "exact"),
                   *unmet = clfarm_unmet(target, exact);
        if (!unmet) {
            const Binary *binary = read_binary(search, offer);
            if (binary) return failed_on_the_farm(search, binary) ? NULL : binary;
            continue;
        }
        bool has_family = clfarm_member(offer->rules, "family");
        if (json_count(exact) || !has_family) miss_device(target, offer, unmet, false);
        if (has_family && is_member(target, offer))
            clfarm_append(search->arena, &of_families, offer);
    }
    return find_in_families(target, &of_families);
}
