/* Files and folders, on a POSIX system. */
#include "clfarm_private.h"

#ifndef _WIN32
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static bool means_absent(int error) {
    return error == ENOENT || error == ENOTDIR || error == ENAMETOOLONG;
}

static void close_file(void *descriptor) { close((int)(intptr_t)descriptor); }
static void close_folder(void *folder) { closedir((DIR *)folder); }

/* O_NONBLOCK, because opening a named pipe would wait for ever. */
static int open_file(Arena *arena, const char *path, int flags) {
    int descriptor = open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
    if (descriptor >= 0) clfarm_defer(arena, close_file, (void *)(intptr_t)descriptor);
    return descriptor;
}

FileInfo clfarm_file_info(Arena *arena, const char *path) {
    FileInfo info = {FILE_OTHER, "", 0, 0};
    struct stat status;
    if (stat(*path ? path : ".", &status)) {
        if (means_absent(errno)) info.type = FILE_ABSENT;
        return info;
    }
    if (S_ISREG(status.st_mode)) info.type = FILE_REGULAR;
    if (S_ISDIR(status.st_mode)) info.type = FILE_FOLDER;
    info.identity = clfarm_format(arena, "%llx:%llx", (unsigned long long)status.st_dev,
                                  (unsigned long long)status.st_ino);
    /* Some file systems number no files. */
    const char *real = status.st_ino ? NULL : clfarm_real_path(arena, path);
    if (real) info.identity = real;
    info.size = (unsigned long long)status.st_size;
    info.modified = (double)status.st_mtime;
#ifdef __linux__
    info.modified += (double)status.st_mtim.tv_nsec / 1e9;
#endif
    return info;
}

bool clfarm_is_link(Arena *arena, const char *path) {
    (void)arena;
    struct stat status;
    return !lstat(path, &status) && S_ISLNK(status.st_mode);
}

static Bytes read_all(Arena *arena, int descriptor, size_t expected, size_t limit) {
    Bytes none = {NULL, 0};
    /* The files of /proc claim to be empty. */
    size_t capacity = expected ? expected + 1 : 1 << 16, size = 0;
    char *data = NEW(arena, char, capacity + 1);
    for (ssize_t got; (got = read(descriptor, data + size, capacity - size));) {
        if (got < 0 && errno == EINTR) continue;
        if (got < 0 || (size += (size_t)got) > limit) return none;
        if (size == capacity)
            data = (char *)memcpy(NEW(arena, char, (capacity *= 2) + 1), data, size);
    }
    Bytes bytes = {data, size};
    return bytes;
}

Bytes clfarm_read_file(Arena *arena, const char *path, size_t limit) {
    Bytes bytes = {NULL, 0};
    const Block *mark = arena->newest;
    struct stat status;
    int descriptor = open_file(arena, path, O_RDONLY);
    if (descriptor >= 0 && !fstat(descriptor, &status) && S_ISREG(status.st_mode) &&
        (uint64_t)status.st_size <= limit)
        bytes = read_all(arena, descriptor, (size_t)status.st_size, limit);
    clfarm_run_deferred(arena, mark);
    return bytes;
}

bool clfarm_list_folder(Arena *arena, const char *path, List *names) {
    const Block *mark = arena->newest;
    DIR *folder = opendir(*path ? path : ".");
    if (!folder) return means_absent(errno);
    clfarm_defer(arena, close_folder, folder);
    for (struct dirent *entry; (errno = 0, entry = readdir(folder));)
        if (!equal(entry->d_name, ".") && !equal(entry->d_name, ".."))
            clfarm_append(arena, names, clfarm_format(arena, "%s", entry->d_name));
    bool whole = !errno;
    clfarm_run_deferred(arena, mark);
    clfarm_sort(names, clfarm_by_text);
    return whole;
}

bool clfarm_write_file(Arena *arena, const char *path, Bytes bytes, bool replace) {
    unsigned long long unique;
    if (!clfarm_random(&unique, sizeof unique)) return false;
    const char *name = clfarm_format(arena, ".clfarm-%llx", unique);
    const char *temporary = clfarm_path(arena, clfarm_folder_of(arena, path), name);
    int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) return false;
    bool written = write(descriptor, bytes.at, bytes.size) == (ssize_t)bytes.size;
    written = !close(descriptor) && written;
    written = written && !(replace ? rename(temporary, path) : link(temporary, path));
    unlink(temporary);
    return written;
}

void clfarm_make_folders(Arena *arena, const char *path) {
    for (size_t end = 1; end <= strlen(path); end++)
        if (path[end] == '/' || !path[end]) mkdir(clfarm_copy(arena, path, end), 0777);
}

const char *clfarm_real_path(Arena *arena, const char *path) {
    char *real = realpath(*path ? path : ".", NULL);
    if (real) clfarm_defer(arena, free, real);
    return real ? clfarm_format(arena, "%s", real) : NULL;
}

const char *clfarm_plain_path(Arena *arena, const char *folder) {
    int descriptor = open_file(arena, folder, O_RDONLY | O_DIRECTORY);
    /* Under `clfarm run`, another process reads the headers too. */
    const char *path = *clfarm_setting(arena, SOCKET_VARIABLE)
                           ? clfarm_format(arena, "/proc/%ld/fd/%d", (long)getpid(), descriptor)
                           : clfarm_format(arena, "/proc/self/fd/%d", descriptor);
    return clfarm_file_info(arena, path).type == FILE_FOLDER ? path : NULL;
}

bool clfarm_lock_file(Arena *arena, const char *path, double seconds) {
    int descriptor = open_file(arena, path, O_RDWR | O_CREAT);
    double deadline = clfarm_seconds() + seconds;
    /* Where nothing can be written or locked, there is nothing to share either. */
    while (descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        if (clfarm_seconds() > deadline) return false;
        clfarm_pause();
    }
    return true;
}
#endif
