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
 * options  Build options, or NULL. They are split into words as a shell splits a command, so they
 *          mean the same on every driver.
 * folder   A folder that `clfarm install --dest` filled. With NULL, the library searches the
 *          folders in CLFARM_PATH, and then the folder that `clfarm install` fills by default.
 * error    Receives CL_SUCCESS or an OpenCL error code. It may be NULL.
 *
 * On Windows, `options` and `folder` are UTF-8.
 *
 * Returns a built program, which the caller releases with clReleaseProgram. Do not build that
 * program again; to use other options, call clfarm_build again.
 *
 * If the source does not compile, `*error` is set and the program is still returned, so that you
 * can read its build log. If CLFARM_REQUIRE_PREBUILT=1 forbids a compile, the reason goes to
 * stderr, `*error` is CL_BUILD_PROGRAM_FAILURE and the result is NULL. */
cl_program clfarm_build(cl_context context, cl_device_id device, const char *source,
                        const char *options, const char *folder, cl_int *error);

/* A hit, or the reason for a miss. Later versions may add kinds, but never change a number. */
typedef enum clfarm_kind {
    CLFARM_HIT = 0,
    CLFARM_NOT_INSTALLED = 1,    /* The source is not installed, or has been edited. */
    CLFARM_SOURCE_CHANGED = 2,   /* A header has been edited, added or removed. */
    CLFARM_OPTIONS_CHANGED = 3,  /* The source is installed with other options. */
    CLFARM_DRIVER_CHANGED = 4,   /* The driver's version or environment variables differ. */
    CLFARM_OTHER_DEVICE = 5,     /* The source is installed only for other devices. */
    CLFARM_INCOMPATIBLE = 6,     /* A family's binary failed this machine's compatibility check. */
    CLFARM_EXPECTED_FAILURE = 7, /* The source is known not to compile for this device. */
    CLFARM_DAMAGED = 8,          /* An installed file is damaged or cannot be read. */
    CLFARM_NEWER_FORMAT = 9,     /* An installed file comes from a newer version of clfarm. */
    CLFARM_REJECTED = 10,        /* The driver refused the installed binary. */
    CLFARM_UNSUPPORTED = 11      /* The library cannot serve this build; `reason` says why. */
} clfarm_kind;

typedef struct clfarm_lookup {
    clfarm_kind kind;
    char reason[512];    /* Why the lookup missed, as text to show; its wording may change. For a
                          * hit it is empty, unless a kernel will still compile at its launch. */
    char program_id[65]; /* For a hit, the program's id. Otherwise empty. */
    char family[64];     /* For a hit on a binary that was built for a family of devices, that
                          * family, such as "nvidia:sm_86". Otherwise empty. */
} clfarm_lookup;

/* The same as clfarm_build, and also fills `*lookup` unless `lookup` is NULL. */
cl_program clfarm_build_with_lookup(cl_context context, cl_device_id device, const char *source,
                                    const char *options, const char *folder, clfarm_lookup *lookup,
                                    cl_int *error);

/* The name of a kind, such as "hit" or "not-installed". Do not free the string. */
const char *clfarm_kind_name(clfarm_kind kind);

#ifdef __cplusplus
}
#endif

#endif
