/* A build, and the opening message that describes it. */
#ifndef CLFARM_DESCRIBE_H
#define CLFARM_DESCRIBE_H

#include "programs.h"
#include "wire.h"

typedef struct {
    Tracked *program;
    const char *options;
    uint32_t count;
    Device devices[MOST_DEVICES];
    const char *obstacle; /* Why it cannot be served whatever is installed, or "". */
} Build;

void describe_build(Channel *channel, const Build *build);

#endif
