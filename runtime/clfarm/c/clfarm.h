/* clfarm: build an OpenCL program from a prebuilt binary, or from source if none fits.
 *
 * Any number of threads may call these functions at once. */
#ifndef CLFARM_H
#define CLFARM_H

#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Use this in place of clCreateProgramWithSource and clBuildProgram.
 *
 * `options` may be NULL. They are split as a shell would, and mean the same on every driver.
 * `folder` is one that `clfarm install --dest` filled, or NULL for those of CLFARM_PATH and then
 * the user's own. `error` may be NULL. On Windows, paths in both are UTF-8.
 *
 * If the source does not compile, the error is set and the program is still returned, so that its
 * build log can be read. Release it as usual. To build with other options, call this again. */
cl_program clfarm_build(cl_context context, cl_device_id device, const char *source,
                        const char *options, const char *folder, cl_int *error);

/* Later versions may add kinds, but never change a number. */
typedef enum clfarm_kind {
    CLFARM_HIT = 0,
    CLFARM_NOT_INSTALLED = 1,    /* No installed program has this source. */
    CLFARM_SOURCE_CHANGED = 2,   /* A header was edited, has appeared or is gone. */
    CLFARM_OPTIONS_CHANGED = 3,  /* It is installed with other options. */
    CLFARM_DRIVER_CHANGED = 4,   /* It is installed for another driver version or variable. */
    CLFARM_OTHER_DEVICE = 5,     /* It is installed for another device. */
    CLFARM_INCOMPATIBLE = 6,     /* The compatibility check refuses its family's binary. */
    CLFARM_EXPECTED_FAILURE = 7, /* It does not compile on the farm either. */
    CLFARM_DAMAGED = 8,          /* An installed file is damaged or cannot be read. */
    CLFARM_NEWER_FORMAT = 9,     /* An installed file comes from a later clfarm. */
    CLFARM_REJECTED = 10,        /* The driver refused the installed binary. */
    CLFARM_UNSUPPORTED = 11      /* Such a build is never served. */
} clfarm_kind;

typedef struct clfarm_lookup {
    clfarm_kind kind;
    char reason[512];    /* For people: why it missed, or why a hit will compile at a launch. */
    char program_id[65]; /* For a hit. */
    char family[64];     /* For a hit on a family's binary, such as "nvidia:sm_86". */
} clfarm_lookup;

/* The same as clfarm_build, and says what came of the lookup. `lookup` may be NULL. */
cl_program clfarm_build_with_lookup(cl_context context, cl_device_id device, const char *source,
                                    const char *options, const char *folder, clfarm_lookup *lookup,
                                    cl_int *error);

/* "hit", "not-installed", "source-changed" and so on. */
const char *clfarm_kind_name(clfarm_kind kind);

#ifdef __cplusplus
}
#endif

#endif
