/* Files and folders, on Windows. */
#include "clfarm_private.h"

#ifdef _WIN32
#include "clfarm_windows.h"

/* So that an install can replace or remove a file that a lookup is reading. */
#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)
#define TICKS_PER_SECOND 1e7

static bool means_absent(DWORD error) {
    return error == ERROR_FILE_NOT_FOUND || error == ERROR_PATH_NOT_FOUND ||
           error == ERROR_INVALID_NAME || error == ERROR_DIRECTORY ||
           error == ERROR_FILENAME_EXCED_RANGE;
}

static void close_file(void *handle) { CloseHandle(handle); }
static void close_folder(void *handle) { FindClose(handle); }

/* Windows takes a step back in the path's text, even out of a junction. */
const char *clfarm_real_path(Arena *arena, const char *path) {
    const wchar_t *wide = clfarm_to_wide(arena, *path ? path : ".");
    DWORD room = GetFullPathNameW(wide, 0, NULL, NULL);
    wchar_t *full = NEW(arena, wchar_t, (size_t)room + 1);
    return GetFullPathNameW(wide, room, full, NULL) < room ? clfarm_from_wide(arena, full) : NULL;
}

/* A manifest's path is deep, and only one with this prefix may pass 260 characters. */
static const wchar_t *native(Arena *arena, const char *path) {
    const char *full = clfarm_real_path(arena, path);
    if (full && strlen(full) > MAX_PATH / 2 && !starts_with(full, "\\\\?")) {
        bool shared = starts_with(full, "\\\\");
        full = clfarm_format(arena, "\\\\?\\%s%s", shared ? "UNC" : "", full + shared);
    }
    return clfarm_to_wide(arena, full ? full : path);
}

/* NULL, with the reason in `error`, if it cannot be opened. */
static HANDLE open_file(Arena *arena, const char *path, DWORD access, DWORD sharing, DWORD opening,
                        DWORD *error) {
    HANDLE handle = CreateFileW(native(arena, path), access, sharing, NULL, opening,
                                FILE_FLAG_BACKUP_SEMANTICS, NULL);
    *error = GetLastError();
    if (handle == INVALID_HANDLE_VALUE) return NULL;
    clfarm_defer(arena, close_file, handle);
    return handle;
}

static unsigned long long joined(DWORD high, DWORD low) {
    return (unsigned long long)high << 32 | low;
}

static FileInfo info_of(Arena *arena, HANDLE handle) {
    FileInfo info = {FILE_OTHER, "", 0, 0};
    BY_HANDLE_FILE_INFORMATION status;
    if (GetFileType(handle) != FILE_TYPE_DISK || !GetFileInformationByHandle(handle, &status))
        return info;
    info.type = status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? FILE_FOLDER : FILE_REGULAR;
    unsigned long long number = joined(status.nFileIndexHigh, status.nFileIndexLow);
    if (number)
        info.identity =
            clfarm_format(arena, "%lx:%llx", (unsigned long)status.dwVolumeSerialNumber, number);
    info.size = joined(status.nFileSizeHigh, status.nFileSizeLow);
    FILETIME written = status.ftLastWriteTime;
    info.modified =
        (double)joined(written.dwHighDateTime, written.dwLowDateTime) / TICKS_PER_SECOND;
    return info;
}

FileInfo clfarm_file_info(Arena *arena, const char *path) {
    FileInfo info = {FILE_OTHER, "", 0, 0};
    const Block *mark = arena->newest;
    DWORD error;
    HANDLE handle = open_file(arena, path, 0, SHARE_ALL, OPEN_EXISTING, &error);
    if (handle) info = info_of(arena, handle);
    else if (means_absent(error)) info.type = FILE_ABSENT;
    clfarm_run_deferred(arena, mark);
    /* Some file systems number no files. */
    const char *real = handle && !*info.identity ? clfarm_real_path(arena, path) : NULL;
    if (real) info.identity = clfarm_folded(arena, real);
    return info;
}

bool clfarm_is_link(Arena *arena, const char *path) {
    DWORD attributes = GetFileAttributesW(native(arena, path));
    return attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_REPARSE_POINT;
}

Bytes clfarm_read_file(Arena *arena, const char *path, size_t limit) {
    Bytes bytes = {NULL, 0};
    const Block *mark = arena->newest;
    DWORD error, size;
    HANDLE handle = open_file(arena, path, GENERIC_READ, SHARE_ALL, OPEN_EXISTING, &error);
    if (!handle) return bytes;
    FileInfo info = info_of(arena, handle);
    if (info.type == FILE_REGULAR && info.size <= limit) {
        char *data = NEW(arena, char, (size_t)info.size + 1);
        /* One byte more, to notice a file that has grown. */
        if (ReadFile(handle, data, (DWORD)info.size + 1, &size, NULL) && size == info.size)
            bytes.at = data, bytes.size = size;
    }
    clfarm_run_deferred(arena, mark);
    return bytes;
}

bool clfarm_list_folder(Arena *arena, const char *path, List *names) {
    const Block *mark = arena->newest;
    WIN32_FIND_DATAW entry;
    HANDLE folder = FindFirstFileW(native(arena, clfarm_path(arena, path, "*")), &entry);
    if (folder == INVALID_HANDLE_VALUE) return means_absent(GetLastError());
    clfarm_defer(arena, close_folder, folder);
    do {
        const char *name = clfarm_from_wide(arena, entry.cFileName);
        if (!equal(name, ".") && !equal(name, "..")) clfarm_append(arena, names, name);
    } while (FindNextFileW(folder, &entry));
    bool whole = GetLastError() == ERROR_NO_MORE_FILES;
    clfarm_run_deferred(arena, mark);
    clfarm_sort(names, clfarm_by_text);
    return whole;
}

bool clfarm_write_file(Arena *arena, const char *path, Bytes bytes, bool replace) {
    /* A thread writes one file at a time, and no two threads of a machine have the same id. */
    const char *name = clfarm_format(arena, ".clfarm-%lx", (unsigned long)GetCurrentThreadId());
    const char *temporary = clfarm_path(arena, clfarm_folder_of(arena, path), name);
    const wchar_t *from = native(arena, temporary), *to = native(arena, path);
    const Block *mark = arena->newest;
    DWORD error, size;
    HANDLE handle = open_file(arena, temporary, GENERIC_WRITE, 0, CREATE_ALWAYS, &error);
    if (!handle) return false;
    bool written =
        WriteFile(handle, bytes.at, (DWORD)bytes.size, &size, NULL) && size == bytes.size;
    clfarm_run_deferred(arena, mark);
    /* Windows replaces no file while it is being read. */
    double deadline = clfarm_seconds() + replace;
    while (written && !MoveFileExW(from, to, replace ? MOVEFILE_REPLACE_EXISTING : 0)) {
        written = clfarm_seconds() < deadline;
        clfarm_pause();
    }
    if (!written) DeleteFileW(from);
    return written;
}

void clfarm_make_folders(Arena *arena, const char *path) {
    for (size_t end = 1; end <= strlen(path); end++)
        if (one_of(path[end], SEPARATORS) || !path[end])
            CreateDirectoryW(native(arena, clfarm_copy(arena, path, end)), NULL);
}

const char *clfarm_plain_path(Arena *arena, const char *folder) {
    (void)arena, (void)folder;
    return NULL;
}

bool clfarm_lock_file(Arena *arena, const char *path, double seconds) {
    double deadline = clfarm_seconds() + seconds;
    DWORD error;
    /* Where nothing can be written, there is nothing to share either. */
    while (!open_file(arena, path, GENERIC_READ, 0, OPEN_ALWAYS, &error) &&
           error == ERROR_SHARING_VIOLATION) {
        if (clfarm_seconds() > deadline) return false;
        clfarm_pause();
    }
    return true;
}
#endif
