/* Serving with no `clfarm run`: from the folders of CLFARM_PATH, with the C library's lookup. */
#ifndef CLFARM_STANDALONE_H
#define CLFARM_STANDALONE_H

#include "describe.h"

/* As `serve`. It leaves in the channel the reply that `clfarm run` would have given. */
bool serve_from_folders(Channel *channel, Build *build, Status *status);

#endif
