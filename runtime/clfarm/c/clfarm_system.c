/* The process and the machine, on a POSIX system. */
#include "clfarm_private.h"

#ifndef _WIN32
#include <fcntl.h>
#include <pthread.h>
#include <pwd.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#ifndef __GLIBC__
extern char **environ;
#endif

enum { MAX_LISTING = 1 << 26 };

const char *clfarm_setting(Arena *arena, const char *name) {
    (void)arena;
#ifdef __GLIBC__
    const char *value = secure_getenv(name);
#else
    const char *value = getuid() == geteuid() && getgid() == getegid() ? getenv(name) : NULL;
#endif
    return value ? value : "";
}

const char *clfarm_account_folder(Arena *arena) {
    enum { SIZE = 1 << 14 };
    struct passwd user, *found = NULL;
    getpwuid_r(geteuid(), &user, NEW(arena, char, SIZE), SIZE, &found);
    return found ? user.pw_dir : "/";
}

const char *clfarm_user_folder(Arena *arena) {
    const char *home = clfarm_setting(arena, "HOME");
    return *home ? home : clfarm_account_folder(arena);
}

const char *clfarm_data_folder(Arena *arena) {
    const char *data = clfarm_setting(arena, "XDG_DATA_HOME");
    return *data == '/' ? data : clfarm_path(arena, clfarm_user_folder(arena), ".local/share");
}

List clfarm_environment(Arena *arena) {
    List variables = {NULL, 0, 0};
    for (char **each = environ; each && *each; each++) clfarm_append(arena, &variables, *each);
    return variables;
}

const char *clfarm_system_name(Arena *arena) {
    struct utsname system;
    if (uname(&system)) return "";
    return clfarm_format(arena, "%s %s", clfarm_lower_case(arena, system.sysname), system.machine);
}

static void close_stream(void *stream) { fclose((FILE *)stream); }

List clfarm_cpu_features(Arena *arena) {
    enum { SIZE = 1 << 14 };
    const Block *mark = arena->newest;
    List features = {NULL, 0, 0};
    char *line = NEW(arena, char, SIZE);
    /* Only as far as needed: the kernel takes its time over each further core. */
    FILE *stream = fopen("/proc/cpuinfo", "re");
    if (stream) clfarm_defer(arena, close_stream, stream);
    while (stream && fgets(line, SIZE, stream)) {
        const char *name = clfarm_copy(arena, line, strcspn(line, " \t:"));
        if (strchr(line, ':') &&
            (equal(name, "flags") || equal(name, "Features") || equal(name, "isa"))) {
            features = clfarm_split(arena, strchr(line, ':') + 1, SPACES);
            break;
        }
    }
    clfarm_run_deferred(arena, mark);
    return features;
}

List clfarm_loaded_libraries(Arena *arena) {
    Bytes maps = clfarm_read_file(arena, "/proc/self/maps", MAX_LISTING);
    List lines = clfarm_split(arena, maps.at ? maps.at : "", "\n"), libraries = {NULL, 0, 0};
    Map seen = {NULL, 0, 0};
    for (size_t i = 0; i < lines.count; i++) {
        const char *path = strchr(TEXT_AT(lines, i), '/');
        if (!path || !clfarm_add(arena, &seen, path)) continue;
        clfarm_append(arena, &libraries,
                      clfarm_format(arena, "%s, %llu bytes", strrchr(path, '/') + 1,
                                    clfarm_file_info(arena, path).size));
    }
    return libraries;
}

bool clfarm_random(void *bytes, size_t size) {
    int descriptor = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    bool filled = read(descriptor, bytes, size) == (ssize_t)size;
    close(descriptor);
    return filled;
}

double clfarm_seconds(void) {
    struct timespec now = {0, 0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void clfarm_pause(void) {
    struct timespec moment = {0, 200000};
    nanosleep(&moment, NULL);
}

static void unlock(void *mutex) { pthread_mutex_unlock((pthread_mutex_t *)mutex); }

void clfarm_lock(Arena *arena, LockName name) {
    static pthread_mutex_t locks[LOCK_COUNT] = {PTHREAD_MUTEX_INITIALIZER,
                                                PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&locks[name]);
    clfarm_defer(arena, unlock, &locks[name]);
}
#endif
