/* What the layer's files share. Each `intercept_` function enters its file's calls in a table. */
#ifndef CLFARM_LAYER_H
#define CLFARM_LAYER_H

#include <stdbool.h>

#include "opencl.h"

#define EXPORTED __attribute__((visibility("default")))

/* The next layer, or the driver of each call's first argument. */
extern Calls next;
/* Whether `clfarm run` records, counts or fetches, and so wants to hear of launches and copies. */
extern bool recording;

/* Set the layer up, once. The calls that it does not intercept are left empty. */
const Calls *layer_calls(void);

void intercept_programs(Calls *calls);
void intercept_builds(Calls *calls);
void intercept_links(Calls *calls);
void intercept_copies(Calls *calls);
void intercept_queries(Calls *calls);
void intercept_kernels(Calls *calls);
void intercept_launches(Calls *calls);

/* Answer a query in OpenCL's way. */
Status answer(const void *value, size_t size, size_t room, void *out, size_t *size_out);
Status answer_text(const char *text, size_t room, void *out, size_t *size_out);

#endif
