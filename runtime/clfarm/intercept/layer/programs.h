/* The application's programs, for as long as it can reach them. */
#ifndef CLFARM_PROGRAMS_H
#define CLFARM_PROGRAMS_H

#include "layer.h"

enum { MOST_DEVICES = 64, TOKEN_SIZE = 65, LONGEST_NAME = 4096 };

/* A build that the layer answered in the driver's place. It never changes once it is in use. */
typedef struct Served {
    Program stand_in; /* NULL for a miss that CLFARM_REQUIRE_PREBUILT made an error. */
    uint32_t binary_type;
    char *options;
    char *interface; /* As ../hook/kernel_info.py packs it, with one more NUL at the end. */
    uint32_t count;
    Device devices[MOST_DEVICES];
    char *logs[MOST_DEVICES];
    unsigned char *binaries[MOST_DEVICES];
    size_t sizes[MOST_DEVICES];
    struct Served *older;
} Served;

typedef struct Launch {
    struct Launch *older;
    char shape[];
} Launch;

typedef struct Tracked {
    Program handle;
    bool has_source;
    /* The latest build, or NULL if the driver did that one. */
    Served *_Atomic served;
    Served *given; /* For a copy that was loaded as generic code: only its binaries. */
    _Atomic bool enough_launches; /* `clfarm run` wants to hear of no more. */
    /* The rest is guarded by `lock_programs`. */
    size_t holds;   /* References to it and to its kernels, and calls that are using it. */
    size_t kernels; /* References to its kernels. */
    bool building;
    uint64_t built_for;     /* A bit for each of its devices that any build has named. */
    char token[TOKEN_SIZE]; /* What a link calls it, if it is an object or a library. */
    uint64_t token_for;     /* The devices that it is that object or library for. */
    Served *history;        /* Kept to the end, as another thread may still be querying one. */
    Launch *launches;       /* Those that `clfarm run` has heard of since the latest build. */
    struct Tracked *older;
} Tracked;

void lock_programs(void);
void unlock_programs(void);

/* Begin to follow a program that the application is about to get; NULL if there is no memory. */
Tracked *track(Program handle, bool has_source);
/* Find a program by its handle or by a kernel of it, and hold it until `let_go`; or NULL. */
Tracked *hold(Program handle);
Tracked *hold_by_kernel(Kernel kernel);
void let_go(Tracked *program);

/* Make this the program's latest build, which may be NULL. The program then owns it. */
void set_served(Tracked *program, Served *served);
void free_served(Served *served);

/* The program that has the kernels: the stand-in if there is one. */
Program built_one(Tracked *program, Program handle);
/* Where a device is in a list, or else the device that it is a part of; or -1. */
int position(Device device, const Device *devices, uint32_t count);
/* A program's devices; 0 if they cannot be had or are too many. */
uint32_t devices_of(Program handle, Device devices[MOST_DEVICES]);

/* The application has just been given these binaries of a program that the driver built. */
void note_binaries_taken(Program handle, size_t room, const unsigned char **binaries);

#endif
