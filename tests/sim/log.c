/* The driver's log of failures, in its own format. */
#include "sim.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static char lines[25600];

CUresult log_failure(const char *function, const char *error, CUresult result, const char *reason)
{
    size_t length = strlen(lines);
    unsigned long thread = pthread_self();
    snprintf(
        lines + length, sizeof lines - length,
        "[12:00:00.000][%lu][CUDA][E] %s\n[12:00:00.000][%lu][CUDA][E] Returning %d (%s) from %s\n",
        thread, reason, thread, (int)result, error, function);
    return result;
}

#if CUDA_VERSION >= 12090
CUresult cuLogsDumpToMemory(CUlogIterator *iterator, char *buffer, size_t *size, unsigned flags)
{
    ENTER();
    REQUIRE(!iterator && buffer && size && flags == 0);
    snprintf(buffer, *size, "%s", lines);
    *size = strlen(buffer);
    return CUDA_SUCCESS;
}
#endif
