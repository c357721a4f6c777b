/* Shares the items of a list among a few threads. */
#pragma once

#include "util/base.h"

/* How many threads are worth having here, counting the caller's: from 1 to 4. */
size_t parallel_count_threads(void);

/* Calls WORK for the indexes below COUNT, on up to THREADS threads, of which the caller's is one.
 * Once WORK returns false no further index is begun. Returns how many were done, which are the
 * first ones. The other threads have ended by then, so the caller may fork. */
size_t parallel_for(size_t count, size_t threads, bool (*work)(size_t index, void *data),
                    void *data);
