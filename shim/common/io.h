/* File operations that cannot cost the host program a signal or a standard descriptor. All are
 * async-signal-safe. */
#pragma once

#include "common/base.h"

/* Writes all of BYTES, without SIGPIPE or SIGXFSZ. Returns 0 or an errno. */
int io_write(int fd, const void *bytes, size_t count);

/* Opens with O_CLOEXEC, above descriptor 2 even if the program has closed those. Returns the
 * descriptor, or -1 with errno set. */
int io_open(const char *path, int flags);

/* Reads the start of a file as a string. Returns its length; on failure it is empty. */
size_t io_read_start(const char *path, char *buffer, size_t size);
