/* What the usual queries leave out about an Intel or AMD GPU. devices/gpu_details.py and
 * served_program.py give the same answers. */
#ifndef CLFARM_GPU_DETAILS_H
#define CLFARM_GPU_DETAILS_H

#include "layer.h"
#include "wire.h"

/* The last three fields of a device. */
void add_gpu_details(Channel *channel, Device device);

/* Whether the driver has compiled a binary's SPIR-V in place of loading its machine code. */
bool was_recompiled(Program program, Device device);

#endif
