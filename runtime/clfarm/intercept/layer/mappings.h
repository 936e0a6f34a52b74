/* This process's memory as Linux maps it, since most drivers keep their tables read-only. */
#ifndef CLFARM_MAPPINGS_H
#define CLFARM_MAPPINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uintptr_t start, end;
    int protection;
} Mapping;

typedef struct {
    Mapping pages[2];
    size_t count;
} Unprotected;

static inline bool contains(Mapping mapping, uintptr_t address) {
    return mapping.start <= address && address < mapping.end;
}

bool find_mapping(uintptr_t address, Mapping *found);

/* Make at most a page's worth of bytes writable: all of them, or none. */
bool unprotect(void *start, size_t size, Unprotected *changed);
void protect_again(const Unprotected *changed);

#endif
