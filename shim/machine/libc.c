/* The shim's own calls of these bind here, and reach libc's past any other preload. libfaketime's
 * clock may stand still, and crashes after its destructor, and its pid may be false. uid_wrapper's
 * syscall takes a lock that it holds around its own dlopen. Built without sanitizers, as dlsym.c
 * is. */
#include "machine/elf.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now)
{
    static _Atomic(void *) cache;
    return ((__typeof__(clock_gettime) *)elf_find_in_libc_once(&cache, "clock_gettime"))(clock,
                                                                                         now);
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
    return ((__typeof__(syscall) *)elf_find_in_libc_once(&cache, "syscall"))(
        number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

pid_t getpid(void)
{
    return (pid_t)syscall(SYS_getpid);
}
