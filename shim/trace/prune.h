/* Keeps a trace folder within CUDAFIX_KEEP. */
#pragma once

#include "common/ring.h"

/* Removes cudafix's own files from FOLDER until they fit in KEEP_BYTES: clean traces first, oldest
 * first, and never those of a run that is still going, such as the one that OWN_RING is part of.
 * The file at OWN_PATH is not counted. */
void prune_folder(const char *folder, uint64_t keep_bytes, const struct ring *own_ring,
                  const char *own_path);
