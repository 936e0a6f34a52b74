/* A build, a compile or a link, and the opening message that describes it. */
#ifndef CLFARM_DESCRIBE_H
#define CLFARM_DESCRIBE_H

#include "programs.h"
#include "wire.h"

typedef enum { BUILD, COMPILE, LINK } Kind;
extern const char *const KIND_NAMES[];

typedef struct {
    Kind kind;
    Tracked *program; /* For a link, its result, once there is one. */
    Context context;
    const char *options;
    uint32_t count;
    Device devices[MOST_DEVICES];
    const char *obstacle; /* Why it cannot be served whatever is installed, or "". */
    uint32_t part_count;
    const Program *parts; /* A compile's headers, or a link's inputs. */
    const char **header_names;
} Build;

/* Fill in the context and the devices, from a program of the call. Returns a bit for each of that
 * program's devices which is named, or 0 for a call that the driver knows best how to reject. */
uint64_t choose_devices(Build *build, Program handle, uint32_t count, const Device *devices);

/* What a link calls one of its inputs, or "". It stands only for the devices it was made for. */
void get_token(const Build *link, Program handle, char token[TOKEN_SIZE]);

/* Connect, and begin an opening message that names this thread. */
Channel open_for_thread(const char *kind);
/* As it is now, since an application may set a driver's variables for itself. */
void add_environment(Channel *channel);
void add_platform_name(Channel *channel, Device device);
void describe_build(Channel *channel, const Build *build);

#endif
