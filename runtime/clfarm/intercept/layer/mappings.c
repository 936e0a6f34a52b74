#define _GNU_SOURCE
#include "mappings.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

bool find_mapping(uintptr_t address, Mapping *found) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) return false;
    char mode[5] = "";
    bool is_mapped = false;
    while (!is_mapped && fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %4s%*[^\n]", &found->start,
                                &found->end, mode) == 3)
        is_mapped = contains(*found, address);
    fclose(maps);
    found->protection = (mode[0] == 'r' ? PROT_READ : 0) | (mode[1] == 'w' ? PROT_WRITE : 0) |
                        (mode[2] == 'x' ? PROT_EXEC : 0);
    return is_mapped;
}

static bool unprotect_page(uintptr_t page, size_t size, Unprotected *changed) {
    Mapping mapping;
    if (!find_mapping(page, &mapping) || !(mapping.protection & PROT_READ)) return false;
    if (mapping.protection & PROT_WRITE) return true;
    if (mprotect((void *)page, size, mapping.protection | PROT_WRITE)) return false;
    changed->pages[changed->count++] = (Mapping){page, page + size, mapping.protection};
    return true;
}

bool unprotect(void *start, size_t size, Unprotected *changed) {
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    uintptr_t first = (uintptr_t)start & -page_size;
    uintptr_t last = ((uintptr_t)start + size - 1) & -page_size;
    changed->count = 0;
    if (unprotect_page(first, page_size, changed) && unprotect_page(last, page_size, changed))
        return true;
    protect_again(changed);
    return false;
}

void protect_again(const Unprotected *changed) {
    for (size_t i = 0; i < changed->count; i++) {
        Mapping page = changed->pages[i];
        mprotect((void *)page.start, page.end - page.start, page.protection);
    }
}
