/* What builds, compiles and links share: acting on a reply. */
#ifndef CLFARM_SERVING_H
#define CLFARM_SERVING_H

#include "describe.h"

/* Whether the layer has answered the call itself, with this status. */
bool serve(Channel *channel, Build *build, Status *status);
/* The two ways in which it does. `why` is for a binary that the driver refused. */
enum { WHY_SIZE = 96 };
bool load_reply(Channel *channel, Build *build, Status *status, char why[WHY_SIZE]);
bool refuse_if_told(const Channel *channel, Build *build, Status *status);
/* Whether `clfarm run` waits to hear what the driver makes of a call that was not served. */
bool awaits_outcome(const Channel *channel);
void keep_token(const Channel *channel, const Build *build);
void tell_outcome(Channel *channel, const Build *build, Status status);

#endif
