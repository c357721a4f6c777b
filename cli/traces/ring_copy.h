/* A live ring's header and calls as they were at one moment. A busy process overwrites its calls
 * faster than they can be written out as text, and may exit meanwhile. */
#pragma once

#include "format/ring.h"

struct ring_copy {
    struct ring ring; /* whose other sections are still the original's */
    struct ring_header header;
};

/* Returns 0 or an errno. The oldest calls may be missing, if they were overwritten first. */
int ring_copy_make(struct ring_copy *copy, const struct ring *ring);
void ring_copy_free(struct ring_copy *copy);
