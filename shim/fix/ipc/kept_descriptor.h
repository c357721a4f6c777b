/* A descriptor that stays open between calls. The program may close it at any time, as with
 * close_range, and get the same number for a file of its own, which must be left alone. */
#pragma once

#include "util/io.h"

#include <unistd.h>

/* Zeros are none. */
struct kept_descriptor {
    int fd; /* above those of stdio */
    dev_t device;
    ino_t inode;
};

/* Of -1, none. */
static inline struct kept_descriptor descriptor_keep(int fd)
{
    struct stat status;
    return fd >= 0 && io_fstat(fd, &status) == 0
               ? (struct kept_descriptor){fd, status.st_dev, status.st_ino}
               : (struct kept_descriptor){0};
}

/* Its number, or -1 if that is no longer ours. */
static inline int descriptor_find(struct kept_descriptor kept)
{
    struct stat status;
    return kept.fd > 0 && io_fstat(kept.fd, &status) == 0 && status.st_dev == kept.device &&
                   status.st_ino == kept.inode
               ? kept.fd
               : -1;
}

static inline void descriptor_close(struct kept_descriptor *kept)
{
    if (descriptor_find(*kept) >= 0)
        close(kept->fd);
    *kept = (struct kept_descriptor){0};
}
