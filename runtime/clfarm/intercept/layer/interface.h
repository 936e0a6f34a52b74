/* What the source build of a served program says of its kernels. */
#ifndef CLFARM_INTERFACE_H
#define CLFARM_INTERFACE_H

#include "programs.h"

/* A kernel's texts, and then each argument's, which follow the order of their queries. */
enum { ATTRIBUTES = 1, ARGUMENT_COUNT = 2, ARGUMENTS = 3, PER_ARGUMENT = 5 };

/* Each of these is false, and does nothing, where the interface has no answer. */
bool answer_kernel_names(const Served *served, size_t room, void *out, size_t *size_out,
                         Status *status);
bool answer_attributes(Kernel kernel, size_t room, void *out, size_t *size_out, Status *status);
bool answer_argument(Kernel kernel, uint32_t index, Name name, size_t room, void *out,
                     size_t *size_out, Status *status);

/* Put a program's kernels in the order of its source build. */
void order_kernels(const Served *served, Kernel *kernels, uint32_t count);

#endif
