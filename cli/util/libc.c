/* The command's own calls of these bind here. Traces have the real time and pid, so under
 * libfaketime it must have them too. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

__attribute__((visibility("hidden"))) int clock_gettime(clockid_t clock, struct timespec *now)
{
    return (int)syscall(SYS_clock_gettime, clock, now);
}

__attribute__((visibility("hidden"))) pid_t getpid(void)
{
    return (pid_t)syscall(SYS_getpid);
}
