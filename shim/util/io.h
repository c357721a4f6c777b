/* System calls that cannot cost the host program a signal, a cancellation or a standard descriptor.
 * All are async-signal-safe. */
#pragma once

#include "util/base.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

/* Writes all of BYTES, without SIGPIPE, SIGXFSZ or SIGTTOU. Returns 0 or an errno. */
int io_write(int fd, const void *bytes, size_t count);
int io_write_at(int fd, const void *bytes, size_t count, off_t offset);

/* Zeroed memory for munmap, or NULL. */
void *io_map_memory(size_t size);

/* Opens with O_CLOEXEC, above descriptor 2 even if the program has closed those. Returns the
 * descriptor, or -1 with errno set. */
int io_open(const char *path, int flags);

/* fstatat, fstat and geteuid, as the kernel answers them. Another preload's may be gone by the end
 * of an exit, as libfaketime's are, or may give another owner, as fakeroot's do. */
int io_stat(int folder, const char *path, struct stat *status, int flags);
int io_fstat(int fd, struct stat *status);
uid_t io_geteuid(void);

/* Reads the start of a file as a string. Returns its length; on failure it is empty. */
size_t io_read_start(const char *path, char *buffer, size_t size);

/* Sleeps for all of DURATION_NS, whatever signals come. With a MASK, it sleeps under that, and is
 * false if a signal ended it. Keeps errno. */
bool io_sleep(uint64_t duration_ns, const sigset_t *mask);

/* In place of strerror, which may take locks and allocate. */
const char *io_describe_error(int error);
