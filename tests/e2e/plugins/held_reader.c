/* A preload for the command, which is held up in the middle of reading a ring: when it first writes
 * calls out as text, it makes the file "reading", and waits for the file "read-on". */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL_LINE "{\"type\":\"call\""

__attribute__((constructor)) static void spare_the_children(void)
{
    unsetenv("LD_PRELOAD");
}

__attribute__((no_sanitize_address)) long syscall(long number, ...)
{
    __typeof__(syscall) *next = dlsym(RTLD_NEXT, "syscall");
    long args[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        args[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_write &&
        memmem((const void *)args[1], (size_t)args[2], CALL_LINE, strlen(CALL_LINE))) {
        close(creat("reading", 0600));
        for (int tries = 0; tries < 3000 && access("read-on", F_OK) != 0; tries++)
            usleep(10000);
    }
    return next(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
