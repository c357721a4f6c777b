/* The command's own calls of clock_gettime bind here. Traces have the real time, so under
 * libfaketime it must have that too. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

__attribute__((visibility("hidden"))) int clock_gettime(clockid_t clock, struct timespec *now)
{
    return (int)syscall(SYS_clock_gettime, clock, now);
}
