/* The shim's own calls of these bind here, and reach libc's past any other preload. libfaketime's
 * clock may stand still, and crashes after its destructor. uid_wrapper's syscall takes a lock that
 * it holds around its own dlopen. Built without sanitizers, as dlsym.c is. */
#include "machine/elf.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <unistd.h>

static void *find_once(_Atomic(void *) *cache, const char *name)
{
    if (UNLIKELY(!*cache))
        *cache = elf_find_in_libc(name);
    return *cache;
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    static _Atomic(void *) cache;
    return ((__typeof__(clock_gettime) *)find_once(&cache, "clock_gettime"))(clock, now);
}

long syscall(long number, ...)
{
    static _Atomic(void *) cache;
    long words[6];
    va_list list;
    va_start(list, number);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = va_arg(list, long);
    va_end(list);
    return ((__typeof__(syscall) *)find_once(&cache, "syscall"))(
        number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
