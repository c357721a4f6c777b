/* The shim's own calls of clock_gettime bind to this, and reach libc's past any other preload.
 * libfaketime's may stand still, moves the program's time at each reading, and crashes after its
 * destructor has run. */
#include "machine/elf.h"

#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef int (*clock_function)(clockid_t clock, struct timespec *now);

static _Atomic clock_function in_libc;

static bool take_if_libc(const struct elf_object *object, void *unused)
{
    (void)unused;
    if (elf_is_named(object, "libc.so.6"))
        in_libc = (clock_function)elf_find_function(object, "clock_gettime");
    return in_libc != NULL;
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    if (UNLIKELY(!in_libc) && !elf_visit_first(take_if_libc, NULL))
        return (int)syscall(SYS_clock_gettime, clock, now);
    return in_libc(clock, now);
}
