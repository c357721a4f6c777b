/* Writes the ring of a running process to a trace file, and can add later calls to that file in a
 * time that does not depend on its size. The file is a whole trace after each step.
 * Async-signal-safe, and for one thread at a time. Each function returns 0 or an errno. */
#pragma once

#include "format/ring.h"

int dump_writer_start(const struct ring *ring);

struct dump_plan {
    bool has_calls;
    bool is_extendable;
    uint64_t most_bytes; /* past which, or short of the disk's last free space, it gives ENOSPC */
};

/* FD is an empty file. */
int dump_writer_write(int fd, struct dump_plan plan);

/* FD is the file that was written last. ERANGE if it must be written anew, as for a new finding. */
int dump_writer_extend(int fd);

/* The same within a fixed time: of many new calls it takes each thread's newest. */
int dump_writer_finish(int fd);

/* Gives their pages back. The file can then not be extended, only written anew. */
void dump_writer_release_buffers(void);

/* Of the file as it stands. */
uint64_t dump_writer_size(void);
bool dump_writer_has_skipped_calls(void);
