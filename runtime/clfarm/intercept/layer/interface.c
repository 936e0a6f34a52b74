#include "interface.h"

#include <stdlib.h>
#include <string.h>

static const char *skip(const char *text, size_t count) {
    while (count--) text += strlen(text) + 1;
    return text;
}

static size_t argument_count(const char *entry) {
    return strtoul(skip(entry, ARGUMENT_COUNT), NULL, 10);
}

static const char *next_entry(const char *entry) {
    return skip(entry, ARGUMENTS + PER_ARGUMENT * argument_count(entry));
}

static const char *first_entry(const Served *served) {
    return served && served->interface ? served->interface : "";
}

static bool is_named(Kernel kernel, const char *name) {
    char own[LONGEST_NAME];
    return !next.GetKernelInfo(kernel, KERNEL_FUNCTION_NAME, sizeof own, own, NULL) &&
           !strcmp(own, name);
}

/* The kernel keeps its program, and so this text, alive. */
static const char *entry_of(Kernel kernel) {
    Tracked *program = hold_by_kernel(kernel);
    const char *entry = first_entry(program ? program->served : NULL);
    while (*entry && !is_named(kernel, entry)) entry = next_entry(entry);
    let_go(program);
    return *entry ? entry : NULL;
}

bool answer_kernel_names(const Served *served, size_t room, void *out, size_t *size_out,
                         Status *status) {
    size_t size = 0;
    for (const char *entry = first_entry(served); *entry; entry = next_entry(entry))
        size += strlen(entry) + 1;
    char *names = size ? calloc(size, 1) : NULL;
    if (!names) return false;
    for (const char *entry = first_entry(served); *entry; entry = next_entry(entry))
        strcat(*names ? strcat(names, ";") : names, entry);
    *status = answer(names, size, room, out, size_out);
    free(names);
    return true;
}

bool answer_attributes(Kernel kernel, size_t room, void *out, size_t *size_out, Status *status) {
    const char *entry = entry_of(kernel), *text = entry ? skip(entry, ATTRIBUTES) : "";
    if (*text) *status = answer_text(text, room, out, size_out);
    return *text;
}

bool answer_argument(Kernel kernel, uint32_t index, Name name, size_t room, void *out,
                     size_t *size_out, Status *status) {
    const char *entry = entry_of(kernel);
    size_t query = name - KERNEL_ARG_ADDRESS_QUALIFIER;
    if (!entry || index >= argument_count(entry) || query >= PER_ARGUMENT) return false;
    const char *text = skip(entry, ARGUMENTS + PER_ARGUMENT * (size_t)index + query);
    uint64_t bits = strtoull(text, NULL, 10);
    uint32_t number = (uint32_t)bits;
    if (name == KERNEL_ARG_TYPE_NAME || name == KERNEL_ARG_NAME)
        *status = answer_text(text, room, out, size_out);
    else if (name == KERNEL_ARG_TYPE_QUALIFIER)
        *status = answer(&bits, sizeof bits, room, out, size_out);
    else
        *status = answer(&number, sizeof number, room, out, size_out);
    return true;
}

void order_kernels(const Served *served, Kernel *kernels, uint32_t count) {
    uint32_t placed = 0;
    for (const char *entry = first_entry(served); *entry; entry = next_entry(entry))
        for (uint32_t i = placed; i < count; i++)
            if (is_named(kernels[i], entry)) {
                Kernel found = kernels[i];
                kernels[i] = kernels[placed];
                kernels[placed++] = found;
                break;
            }
}
