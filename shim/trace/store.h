/* This process's ring and trace files, from the first driver call to exit. */
#pragma once

#include "common/ring.h"

/* Chunks beyond CUDAFIX_RING, so that pinning one takes no room from the newest calls. */
#define PINNABLE_CHUNKS 64

/* Threads that count their calls in a table of their own. The rest share one more. */
#define PRIVATE_CALL_TABLES 32

/* Maps a new ring, in memory if no file will do, under the name STEM. NULL without memory. */
struct ring *store_open(const char *stem);

/* Writes the trace so far, and is true if it did. Async-signal-safe. */
bool store_dump_now(void);

/* Writes the last trace as CUDAFIX_DUMP says, and removes the ring's file. The ring stays mapped
 * for late calls. Async-signal-safe. True if it wrote one. */
bool store_finish(int exit_status);

/* Brings the trace folder within CUDAFIX_KEEP, not counting this process's ring. */
void store_prune(void);

/* In a forked child: lets go of the parent's ring. */
void store_abandon(void);
