/* A preload behind the shim, in which the first thread with no attributes fails after 50 ms. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*routine)(void *),
                   void *arg)
{
    static atomic_bool has_refused;
    __typeof__(pthread_create) *next = dlsym(RTLD_NEXT, "pthread_create");
    if (attr || atomic_exchange(&has_refused, true))
        return next(thread, attr, routine, arg);
    usleep(50000);
    return EAGAIN;
}
