/* Opens another process's ring file, and turns it into a trace. */
#pragma once

#include "format/ring.h"

struct ring_file {
    struct ring ring;
    size_t size;
    bool is_live;
};

/* Maps the ring file at PATH, open as FD, and reads its positions. Returns NULL, or the trouble. */
const char *ring_file_open(struct ring_file *file, const char *path, int fd);
void ring_file_close(struct ring_file *file);

/* Writes it to OUTPUT as a trace. Returns 0 or an errno. */
int ring_file_dump(const struct ring_file *file, int output);

/* All three steps. Returns NULL, or the trouble. */
const char *dump_ring_file(const char *path, int fd, int output, bool *is_live);
