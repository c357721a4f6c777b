/* A preload that finds libc by dlopen whenever it needs to, as socket_wrapper and uid_wrapper do:
 * in close, before a fork, and with AT_START=1 at its start. There it holds the lock that its
 * syscall takes. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *find(const char *name)
{
    return dlsym(dlopen("libc.so.6", RTLD_LAZY), name);
}

int close(int fd)
{
    return ((__typeof__(close) *)find("close"))(fd);
}

long syscall(long number, ...)
{
    long a[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(list, long);
    va_end(list);
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    __typeof__(syscall) *next = dlsym(RTLD_NEXT, "syscall");
    return next(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static void find_many(void)
{
    for (int i = 0; i < 200; i++)
        find("close");
}

__attribute__((constructor)) static void start(void)
{
    pthread_mutex_lock(&lock);
    if (getenv("AT_START"))
        find("syscall");
    pthread_mutex_unlock(&lock);
    pthread_atfork(find_many, NULL, NULL);
}
