/* What the two files for Windows share. The library's text is UTF-8, and Windows takes UTF-16. */
#ifndef CLFARM_WINDOWS_H
#define CLFARM_WINDOWS_H

#include "clfarm_private.h"

#include <windows.h>

INTERNAL wchar_t *clfarm_to_wide(Arena *arena, const char *text);
INTERNAL char *clfarm_from_wide(Arena *arena, const wchar_t *text);

#endif
