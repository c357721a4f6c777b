/* Copies the newest chunks first, since the writer overwrites the oldest first. */
#include "cli/traces/ring_copy.h"

#include "format/dump.h"
#include "util/io.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define MOST_TRIES 8

static uint64_t find_newest(const struct ring *ring)
{
    uint64_t newest = 0;
    for (size_t i = 0; i < ring->chunk_count; i++) {
        uint64_t sequence = ring->chunks[i].sequence;
        newest = greatest(newest, sequence);
    }
    return newest;
}

/* False if the ring has nearly gone round meanwhile. Otherwise each thread's last calls are here,
 * since a chunk lasts that long once its thread has left it. */
static bool copy_chunks(struct ring *copy, struct dump *listing)
{
    const struct ring *ring = listing->ring;
    uint64_t newest_before = find_newest(ring);
    dump_list(listing, NULL);
    size_t count = listing->chunk_count;
    copy->used_chunks = count;
    copy->newest_missing = 0;
    for (size_t i = 0; i < count; i++) {
        struct keyed chunk = listing->chunks[count - 1 - i];
        if (chunk_copy(&copy->chunks[i], chunk.item, chunk.key))
            continue;
        /* It may have been used again even before the newest was listed. */
        uint64_t newest = listing->chunks[count - 1].key;
        copy->newest_missing =
            greatest(copy->newest_missing, newest - (newest - chunk.key) % ring->chunk_count);
    }
    return find_newest(ring) - newest_before <= ring->chunk_count - ring->chunk_count / 4;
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
        if (copy_chunks(&copy->ring, &listing))
            break;
    }
    copy->header.kernels_length = ring->header->kernels_length;
    dump_close(&listing);
    return error;
}

void ring_copy_free(struct ring_copy *copy)
{
    munmap(copy->ring.chunks, copy->ring.chunk_count * sizeof *copy->ring.chunks);
}
