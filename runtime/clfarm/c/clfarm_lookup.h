/* The steps of a lookup, which clfarm_build and the layer share. It is not for applications.
 *
 * Manifests say which program a source is. Rules say which fingerprints serve a device. Python
 * writes both, so nothing here knows how an id is made or what a driver is called. */
#ifndef CLFARM_LOOKUP_H
#define CLFARM_LOOKUP_H

#include "clfarm_private.h"

/* A larger file in a folder of binaries is damaged. */
#define MAX_INSTALLED_BYTES ((size_t)1 << 30)
/* With a number after it, this stands for an absolute folder of the options. */
#define FOLDER_ALIAS "clfarm_folder_"
/* Intel's driver logs this when it has compiled a binary's SPIR-V, in place of loading its code. */
#define RECOMPILED_WARNING "[-Wrecompiled-from-ir]"
#define OTHER_CHIP "it is for another chip " RECOMPILED_WARNING

/* One lookup. It looks at each file once. */
typedef struct {
    Arena *arena;
    List folders; /* Of binaries. */
    Map headers;
    clfarm_kind kind; /* The most telling miss so far. */
    const char *reason;
} Search;

/* clfarm_folder.c */

/* `folder` may be NULL. */
INTERNAL Search clfarm_new_search(Arena *arena, const char *folder);
INTERNAL const char *clfarm_own_folder(Arena *arena, const char *name);
/* What follows a file's first line, if its hash is right. Damage is noted as a miss. */
INTERNAL Bytes clfarm_read_hashed(Search *search, const char *path, const char *kind);
INTERNAL const Json *clfarm_read_document(Search *search, const char *path, const char *kind);
INTERNAL bool clfarm_is_id(const char *text);

/* clfarm_options.c */

typedef struct {
    List arguments; /* Flags, then -DNAME=VALUE and -UNAME. */
    List folders;
    List unquoted_folders; /* Some drivers ignore the others. */
    bool needs_line_feeds; /* It means this only to a driver that splits at tabs and line feeds. */
} Options;

/* As a shell would. False if a quote is not closed, or an option lacks its value. */
INTERNAL bool clfarm_parse_options(Arena *arena, const char *text, Options *options);
/* As every driver would. False where they differ. */
INTERNAL bool clfarm_parse_driver_options(Arena *arena, const char *text, Options *options);
/* Options that every driver reads alike. What cannot be passed goes before the source. */
INTERNAL const char *clfarm_for_driver(Arena *arena, const Options *options, const char **prelude);

/* clfarm_manifests.c */

/* What a driver is handed. */
typedef struct {
    const char *kind; /* "build", "compile" or "link" */
    Bytes source;     /* For a link, the ids of its inputs, with a space between each two. */
    const char *options;
    size_t header_count;
    const char *const *header_names;
    const Bytes *headers;
} DriverCall;

/* A program whose manifest holds. */
typedef struct {
    const char *id;
    const Json *manifest;
    List gaps; /* The absolute folders in the options. */
    Map paths; /* Of its headers, by their numbers as text. */
    bool needs_working_folder, needs_line_feeds;
} Match;

INTERNAL List clfarm_match_source(Search *search, Bytes source, const Options *options);
INTERNAL List clfarm_match_call(Search *search, const DriverCall *call);
/* Why the match does not hold for a driver with these traits, or NULL. */
INTERNAL const char *clfarm_obstacle(const Match *match, const Json *traits);

/* clfarm_headers.c */

typedef struct {
    const char *source_folder; /* NULL if nothing lies beside the source. */
    List folders;
    const DriverCall *call; /* NULL for a portable program. */
} IncludePath;

/* Why the disk is not as the manifest says, or NULL. */
INTERNAL const char *clfarm_changed_header(Search *search, Match *match, const IncludePath *path);
/* The text with the line ends that ids have, where a compiler cannot tell the difference. */
INTERNAL Bytes clfarm_normalised(Arena *arena, Bytes text);

/* clfarm_names.c */

/* Adds the files under a folder whose names macros could paste together from these words. */
INTERNAL bool clfarm_list_pasted(Arena *arena, const char *folder, const Map *words, List *names);

/* clfarm_conditions.c */

typedef struct {
    Search *search;
    cl_device_id id;
    cl_platform_id platform;
    Map facts;
    Map rules; /* By the path of a fingerprint's folder. */
} Target;

INTERNAL Target clfarm_new_target(Search *search, cl_device_id device);
INTERNAL const char *clfarm_device_text(Target *target, cl_uint query);
/* The first of them that the device does not meet, or NULL. */
INTERNAL const Json *clfarm_unmet(Target *target, const Json *conditions);
INTERNAL const char *clfarm_fact(Target *target, const Json *condition);
/* Says how the device differs from a condition that it does not meet. */
INTERNAL const char *clfarm_difference(Target *target, const Json *condition);
/* Whether the text is the pattern's pieces. `gaps`, which may be NULL, gets what is between. */
INTERNAL bool clfarm_matches(Arena *arena, const Json *pattern, const char *text, List *gaps);

/* clfarm_binaries.c */

typedef struct {
    const Match *match;
    const Json *rules, *label;
    Bytes code, extras;
    const char *family; /* "" for the device's own binary. */
} Binary;

/* The best binary of any of these programs, or NULL. */
INTERNAL const Binary *clfarm_find_binary(Target *target, const List *matches);

/* clfarm_check.c and clfarm_self_test.c */

/* Why a family's binary may not be used here, or NULL. `place` is its fingerprint's folder. */
INTERNAL const char *clfarm_incompatible(Target *target, const char *place, const Binary *binary);
/* What went wrong, or NULL. */
INTERNAL const char *clfarm_self_test(Target *target, cl_context context, const Json *check,
                                      Bytes code, double seconds);

/* clfarm_loading.c */

/* The code with the changes that make a driver compile nothing at a launch, or `at` is NULL.
 * With `unshared`, the driver keeps the program's files apart from any other's. */
INTERNAL Bytes clfarm_generic_code(Arena *arena, Bytes code, const Json *steps, bool unshared);
INTERNAL Bytes clfarm_generic_code_of(Target *target, const Binary *binary);
INTERNAL void clfarm_add_cache_entries(Arena *arena, const Binary *binary);
/* These set `error`, and return the program if there is one. */
INTERNAL cl_program clfarm_from_source(cl_context context, cl_device_id device, const char *source,
                                       const char *options, cl_int *error);
INTERNAL cl_program clfarm_from_code(cl_context context, cl_device_id device, Bytes code,
                                     const char *options, cl_int *error);
INTERNAL const char *clfarm_build_log(Arena *arena, cl_program program, cl_device_id device);

/* clfarm_program.c */

/* NULL, with a miss noted, if the driver refuses it. `generic` says how it was loaded. */
INTERNAL cl_program clfarm_load(Target *target, cl_context context, const Binary *binary,
                                const char *options, bool *generic);

/* clfarm_report.c */

INTERNAL void clfarm_miss(Search *search, clfarm_kind kind, const char *reason);
INTERNAL void clfarm_miss_damaged(Search *search, const char *path);
INTERNAL void clfarm_miss_rejected(Search *search, const char *why);
INTERNAL bool clfarm_switch(Arena *arena, const char *variable, bool otherwise);
/* What a driver still has to compile of a binary, or "". */
INTERNAL const char *clfarm_unfinished(const Binary *binary, bool generic);
/* Writes the line that CLFARM_LOG asks for. `binary` is NULL after a miss. */
INTERNAL void clfarm_log(Target *target, Bytes source, const Binary *binary, bool generic);
/* Writes and returns the error that CLFARM_REQUIRE_PREBUILT makes of this outcome, if any. */
INTERNAL const char *clfarm_refusal(Target *target, Bytes source, const Binary *binary,
                                    bool generic);
/* With control characters escaped. */
INTERNAL const char *clfarm_printable(Arena *arena, const char *text);

#endif
