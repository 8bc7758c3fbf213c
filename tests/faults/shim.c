/* Preloaded into a process, this makes its calls on chosen paths fail, stall or crawl. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

/* `Fault` in __init__.py has the same fields, and says what they mean. */
volatile struct {
    char path[512], call[16];
    long error, after, times, stalls, delay_us, seen, hits;
} fault;

static int strikes(const char *call, const char *path) {
    if (strcmp(call, (char *)fault.call) || !strstr(path, (char *)fault.path)) return 0;
    if (__sync_fetch_and_add(&fault.seen, 1) < fault.after || fault.hits >= fault.times) return 0;
    __sync_fetch_and_add(&fault.hits, 1);
    if (fault.delay_us) usleep(fault.delay_us);
    while (fault.stalls) usleep(1000); /* As on a hard mount, no signal ends it. */
    errno = fault.error;
    return fault.error != 0;
}

static int strikes_handle(const char *call, int handle) {
    if (strcmp(call, (char *)fault.call)) return 0;
    char link[32], path[1024] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", handle);
    return readlink(link, path, sizeof path - 1) > 0 && strikes(call, path);
}

/* A stale handle stays stale. Its mark is O_APPEND, which no reader has otherwise. */
ssize_t read(int handle, void *target, size_t count) {
    if (fault.error == ESTALE && (fcntl(handle, F_GETFL) & (O_ACCMODE | O_APPEND)) == O_APPEND) {
        errno = ESTALE;
        return -1;
    }
    if (!strikes_handle("read", handle)) return REAL(read)(handle, target, count);
    if (errno == ESTALE) fcntl(handle, F_SETFL, O_APPEND);
    return -1;
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    return strikes("open", path) ? -1 : REAL(open64)(path, flags, mode);
}

int close(int handle) {
    int fails = strikes_handle("close", handle), result = REAL(close)(handle);
    if (fails) errno = fault.error;
    return fails ? -1 : result;
}

int stat64(const char *path, struct stat64 *status) {
    return strikes("stat", path) ? -1 : REAL(stat64)(path, status);
}

int lstat64(const char *path, struct stat64 *status) {
    return strikes("stat", path) ? -1 : REAL(lstat64)(path, status);
}

int fstat64(int handle, struct stat64 *status) {
    return strikes_handle("stat", handle) ? -1 : REAL(fstat64)(handle, status);
}

DIR *opendir(const char *path) { return strikes("list", path) ? NULL : REAL(opendir)(path); }

struct dirent64 *readdir64(DIR *folder) {
    int before = errno; /* The caller tells the end of a listing from a failure by it. */
    if (strikes_handle("list", dirfd(folder))) return NULL;
    __typeof__(&readdir64) real = REAL(readdir64);
    errno = before;
    return real(folder);
}
