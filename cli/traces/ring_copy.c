/* Copies the newest chunks first, since the writer overwrites the oldest first. */
#include "cli/traces/ring_copy.h"

#include "format/dump.h"
#include "util/io.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define MOST_TRIES 8

/* Whether a lap's newest eighth, at least, was still there. */
static bool copy_chunks(struct ring_chunk *copies, struct dump *listing)
{
    size_t missed = 0;
    dump_list(listing, NULL);
    size_t count = listing->chunk_count;
    for (size_t i = 0; i < count; i++) {
        struct keyed chunk = listing->chunks[count - 1 - i];
        missed += !chunk_copy(&copies[i], chunk.item, chunk.key) && i <= count / 8;
    }
    return missed == 0;
}

/* The header comes first, so that a process that it says has exited has all its calls here. The
 * kernels' names come last, so that every launch has its own. */
int ring_copy_make(struct ring_copy *copy, const struct ring *ring)
{
    struct dump listing;
    int error = dump_open(&listing, ring);
    if (error)
        return error;
    copy->ring = *ring;
    copy->ring.header = &copy->header;
    copy->ring.chunks = io_map_memory(ring->chunk_count * sizeof *ring->chunks);
    error = copy->ring.chunks ? 0 : errno;
    for (int tries = 0; !error && tries < MOST_TRIES; tries++) {
        memcpy(&copy->header, ring->header, sizeof copy->header);
        copy->ring.copied_at_ns = realtime_ns();
        if (copy_chunks(copy->ring.chunks, &listing))
            break;
    }
    copy->header.kernels_length = ring->header->kernels_length;
    copy->ring.used_chunks = listing.chunk_count;
    dump_close(&listing);
    return error;
}

void ring_copy_free(struct ring_copy *copy)
{
    munmap(copy->ring.chunks, copy->ring.chunk_count * sizeof *copy->ring.chunks);
}
