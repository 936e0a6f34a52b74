#include "labels.h"

#include "serving.h"
#include "standalone.h"

typedef struct {
    Arena arena;
    Channel *channel;
    Build *build;
    Status *status;
    bool answered;
} Request;

/* What came of the lookup for one device. */
typedef struct {
    Search search;
    Target target;
    const Binary *binary;
    Bytes generic_code;
} Outcome;

static Bytes source_of(Arena *arena, Program program) {
    /* PyOpenCL ends a source with this, and a random name, when its own cache is off. */
    static const char DEFEATER[] = "\n\n__constant int pyopencl_defeat_cache_", ITS_END[] = " = 0;";
    enum { NAME_DIGITS = 32, WHOLE = sizeof DEFEATER + NAME_DIGITS + sizeof ITS_END - 2 };
    size_t size;
    if (next.GetProgramInfo(program, PROGRAM_SOURCE, 0, NULL, &size)) return (Bytes){0};
    char *text = NEW(arena, char, size + 1);
    if (next.GetProgramInfo(program, PROGRAM_SOURCE, size, text, NULL)) return (Bytes){0};
    while (size && !text[size - 1]) size--;
    if (size >= WHOLE && starts_with(text + size - WHOLE, DEFEATER)) {
        const char *name = text + size - WHOLE + strlen(DEFEATER);
        if (strspn(name, HEX_DIGITS) == NAME_DIGITS && equal(name + NAME_DIGITS, ITS_END))
            size -= WHOLE;
    }
    return (Bytes){text, size};
}

/* Returns why the build cannot be looked up, or "". */
static const char *describe(Arena *arena, const Build *build, DriverCall *call) {
    *call = (DriverCall){
        KIND_NAMES[build->kind], bytes_of(""), build->options ? build->options : "", 0, NULL, NULL};
    if (build->kind == LINK) {
        List ids = {0};
        for (uint32_t i = 0; i < build->part_count; i++) {
            char *token = NEW(arena, char, TOKEN_SIZE);
            get_token(build, build->parts[i], token);
            if (!*token) return "one of the linked programs is not installed";
            clfarm_append(arena, &ids, token);
        }
        call->source = bytes_of(clfarm_join(arena, &ids, " "));
        return build->obstacle;
    }
    Bytes source = source_of(arena, build->program->handle);
    if (!source.at) return "the driver does not return the program's source";
    call->source = source;
    Bytes *headers = NEW(arena, Bytes, build->part_count);
    for (uint32_t i = 0; i < build->part_count; i++)
        if (!(headers[i] = source_of(arena, build->parts[i])).at)
            return "the driver does not return the source of a header";
    call->header_count = build->part_count;
    call->header_names = build->header_names;
    call->headers = headers;
    return build->obstacle;
}

static void reply(Request *request, Bytes field) {
    if (!add_to_reply(request->channel, field.at, field.size)) longjmp(request->arena.exhausted, 1);
}

static void begin_reply(Request *request, const char *word, const char *text) {
    clear_reply(request->channel);
    reply(request, bytes_of(word));
    reply(request, bytes_of(text));
}

static void load(Request *request, Outcome *outcomes) {
    Arena *arena = &request->arena;
    begin_reply(request, "load", outcomes->binary->match->id);
    reply(request, packed_interface(arena, outcomes->binary));
    for (Outcome *each = outcomes; each < outcomes + request->build->count; each++) {
        clfarm_add_cache_entries(arena, each->binary);
        reply(request, bytes_of(log_of(arena, each->binary)));
        reply(request, each->binary->code);
        reply(request, each->generic_code);
    }
    char why[WHY_SIZE];
    request->answered = load_reply(request->channel, request->build, request->status, why);
    for (uint32_t i = 0; !request->answered && i < request->build->count; i++)
        clfarm_miss_rejected(&outcomes[i].search, why);
}

static void serve_request(Request *request) {
    Arena *arena = &request->arena;
    Build *build = request->build;
    Search search = clfarm_new_search(arena, NULL);
    DriverCall call;
    List matches = {0};
    const char *obstacle = describe(arena, build, &call), *refusal = NULL;
    if (*obstacle) clfarm_miss(&search, CLFARM_UNSUPPORTED, obstacle);
    else matches = clfarm_match_call(&search, &call);

    Outcome *outcomes = NEW(arena, Outcome, build->count), *end = outcomes + build->count;
    bool all_found = true;
    for (Outcome *each = outcomes; each < end; each++) {
        each->search = search;
        each->target = clfarm_new_target(&each->search, build->devices[each - outcomes]);
        if ((each->binary = clfarm_find_binary(&each->target, &matches))) {
            each->generic_code = clfarm_generic_code_of(&each->target, each->binary);
            if (!refusal)
                refusal =
                    clfarm_refusal(&each->target, call.source, each->binary, each->generic_code.at);
            each->search.kind = CLFARM_UNSUPPORTED;
            each->search.reason =
                "the build is for several devices, and some of them have no binary";
        }
        all_found &= each->binary != NULL;
    }
    if (all_found && !refusal) load(request, outcomes);
    for (Outcome *each = outcomes; each < end; each++) {
        bool hit = request->answered || (all_found && refusal);
        clfarm_log(&each->target, call.source, hit ? each->binary : NULL, each->generic_code.at);
    }
    if (request->answered) return;
    for (Outcome *each = outcomes; each < end && !refusal; each++)
        if (all_found || !each->binary)
            refusal = clfarm_refusal(&each->target, call.source, NULL, false);
    clear_reply(request->channel);
    /* A link may be installed although its inputs are not, so they are named all the same. */
    if (refusal) begin_reply(request, "refuse", refusal);
    else if (matches.count) begin_reply(request, "compile", ((Match *)matches.items[0])->id);
    request->answered = refuse_if_told(request->channel, build, request->status);
}

/* The request lies in the caller's frame, so that a jump leaves it as it was. */
static void serve_while_memory_lasts(Request *request) {
    if (!setjmp(request->arena.exhausted)) serve_request(request);
    else clear_reply(request->channel);
}

bool serve_from_folders(Channel *channel, Build *build, Status *status) {
    Request request = {.channel = channel, .build = build, .status = status};
    serve_while_memory_lasts(&request);
    clfarm_free_since(&request.arena, NULL);
    return request.answered;
}
