/* Resource limits, and how much of the address space is taken. */
#include "machine/limits.h"

#include "common/io.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

uint64_t limit_of(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY ? limit.rlim_cur
                                                                               : NO_LIMIT;
}

struct address_space address_space_read(void)
{
    struct address_space space = {.limit = limit_of(RLIMIT_AS)};
    char statm[64];
    if (space.limit != NO_LIMIT && io_read_start("/proc/self/statm", statm, sizeof statm))
        space.used = strtoull(statm, NULL, 10) * (uint64_t)getpagesize();
    return space;
}
