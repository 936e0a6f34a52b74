/* The ways from the layer to a driver, and from a driver's dispatch table into the layer. */
#ifndef CLFARM_ROUTING_H
#define CLFARM_ROUTING_H

#include "opencl.h"

/* Enter every call, as a function that sends it on by its first argument. */
void fill_with_routes(Calls *calls);

/* The call in this slot that leads past the layer. NULL if the object's driver has none. */
AnyCall onward(size_t slot, const void *object);

/* Where the calls go for a driver whose table is not patched. */
void route_through_loader(const Calls *target);

/* Bring the layer into this platform's table, once. On any doubt the table is left as it is. */
void patch_table_of(Platform platform);

#endif
