/* A preload behind the shim, in which a thread takes 50 ms to start and for ever to end. A fork
 * meanwhile aborts. A thread allocates at those times, so the child could inherit an allocator's
 * lock, or the allocator's own fork handler could hold the thread up. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* One thread is all that the tests start. */
static void *(*thread_body)(void *);
static _Atomic(const char *) phase;

static void *run_slowly(void *argument)
{
    usleep(50000);
    phase = NULL;
    void *result = thread_body(argument);
    phase = "ending";
    pause();
    return result;
}

static void check_fork(void)
{
    if (!phase)
        return;
    fprintf(stderr, "forked while a thread was %s\n", phase);
    abort();
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*routine)(void *),
                   void *arg)
{
    __typeof__(pthread_create) *next = dlsym(RTLD_NEXT, "pthread_create");
    fputs("starting a slow thread\n", stderr);
    pthread_atfork(check_fork, NULL, NULL);
    thread_body = routine;
    phase = "starting";
    return next(thread, attr, run_slowly, arg);
}
