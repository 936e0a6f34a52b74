/* The process and the machine, on Windows. */
#include "clfarm_private.h"

#ifdef _WIN32
#include "clfarm_windows.h"

#ifdef _MSC_VER
#pragma comment(lib, "advapi32")
#endif

wchar_t *clfarm_to_wide(Arena *arena, const char *text) {
    int room = MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0);
    wchar_t *wide = NEW(arena, wchar_t, (size_t)room + 1);
    MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, room);
    return wide;
}

char *clfarm_from_wide(Arena *arena, const wchar_t *wide) {
    int room = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = NEW(arena, char, (size_t)room + 1);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, room, NULL, NULL);
    return text;
}

const char *clfarm_setting(Arena *arena, const char *name) {
    const wchar_t *wide = clfarm_to_wide(arena, name);
    DWORD room = GetEnvironmentVariableW(wide, NULL, 0);
    wchar_t *value = NEW(arena, wchar_t, (size_t)room + 1);
    return GetEnvironmentVariableW(wide, value, room) < room ? clfarm_from_wide(arena, value) : "";
}

const char *clfarm_account_folder(Arena *arena) { return clfarm_setting(arena, "USERPROFILE"); }

const char *clfarm_user_folder(Arena *arena) { return clfarm_account_folder(arena); }

const char *clfarm_data_folder(Arena *arena) {
    const char *data = clfarm_setting(arena, "LOCALAPPDATA");
    return *data ? data : clfarm_path(arena, clfarm_user_folder(arena), "AppData/Local");
}

static void free_environment(void *block) { FreeEnvironmentStringsW((wchar_t *)block); }

/* With the names in capitals, as Python has them. */
List clfarm_environment(Arena *arena) {
    List variables = {NULL, 0, 0};
    wchar_t *block = GetEnvironmentStringsW();
    if (block) clfarm_defer(arena, free_environment, block);
    for (const wchar_t *each = block; each && *each; each += wcslen(each) + 1) {
        char *variable = clfarm_from_wide(arena, each);
        for (char *at = variable; *at && *at != '='; at++)
            if (*at >= 'a' && *at <= 'z') *at = (char)(*at - 'a' + 'A');
        clfarm_append(arena, &variables, variable);
    }
    return variables;
}

const char *clfarm_system_name(Arena *arena) {
    (void)arena;
#if defined(_M_ARM64) || defined(__aarch64__)
    return "win32 ARM64";
#elif defined(_WIN64)
    return "win32 AMD64";
#else
    return "win32 x86";
#endif
}

/* As system/windows.py lists them. */
List clfarm_cpu_features(Arena *arena) {
    enum { FIRST_FEATURE = 36, ROOM = 256 };
    static const char *const names[] = {"ssse3", "sse4_1", "sse4_2", "avx", "avx2", "avx512f"};
    List features = {NULL, 0, 0};
    for (DWORD i = 0; i < sizeof names / sizeof *names; i++)
        if (IsProcessorFeaturePresent(FIRST_FEATURE + i)) clfarm_append(arena, &features, names[i]);
    wchar_t identifier[ROOM];
    DWORD size = sizeof identifier;
    if (RegGetValueW(HKEY_LOCAL_MACHINE, L"HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0",
                     L"Identifier", RRF_RT_REG_SZ, NULL, identifier, &size))
        return features;
    List words = clfarm_split(arena, clfarm_from_wide(arena, identifier), SPACES);
    for (size_t i = 0; i + 1 < words.count; i++)
        if (equal(TEXT_AT(words, i), "Family") || equal(TEXT_AT(words, i), "Model"))
            clfarm_append(arena, &features,
                          clfarm_format(arena, "%s-%s", TEXT_AT(words, i), TEXT_AT(words, i + 1)));
    return features;
}

/* No fingerprint of Windows names a library. */
List clfarm_loaded_libraries(Arena *arena) { return clfarm_split(arena, "", SPACES); }

/* Only drivers of Linux have binaries that need any. */
bool clfarm_random(void *bytes, size_t size) {
    (void)bytes, (void)size;
    return false;
}

double clfarm_seconds(void) { return (double)GetTickCount64() / 1e3; }

void clfarm_pause(void) { Sleep(1); }

static void unlock(void *lock) { ReleaseSRWLockExclusive((SRWLOCK *)lock); }

void clfarm_lock(Arena *arena, LockName name) {
    static SRWLOCK locks[LOCK_COUNT] = {SRWLOCK_INIT, SRWLOCK_INIT};
    AcquireSRWLockExclusive(&locks[name]);
    clfarm_defer(arena, unlock, &locks[name]);
}
#endif
