/* What a binary's label tells an application in the driver's place. */
#ifndef CLFARM_LABELS_H
#define CLFARM_LABELS_H

#include "clfarm_lookup.h"

/* The farm's build log, with its files called what they are called on this machine. */
const char *log_of(Arena *arena, const Binary *binary);
/* As ../hook/kernel_info.py packs it. */
Bytes packed_interface(Arena *arena, const Binary *binary);

#endif
