/* Each thread takes the next index, so the work of one that cannot start falls to the others. */
#include "cli/util/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/resource.h>

/* Each adds to the memory in use. */
#define MOST_THREADS 4

/* A thread's stack and heap reserve over 70 MiB for good, which a large ring may need. */
#define LEAST_ADDRESS_SPACE (4 * GIB)

struct loop {
    size_t count;
    bool (*work)(size_t index, void *data);
    void *data;
    atomic_size_t next;
    atomic_bool has_stopped;
};

static bool has_room(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur >= LEAST_ADDRESS_SPACE;
}

size_t parallel_count_threads(void)
{
    cpu_set_t allowed;
    if (!has_room(RLIMIT_AS) || !has_room(RLIMIT_DATA))
        return 1;
    /* It fails on a machine with more processors than the set has room for. */
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return MOST_THREADS;
    return least((size_t)CPU_COUNT(&allowed), MOST_THREADS);
}

static void *run_loop(void *data)
{
    struct loop *loop = data;
    for (size_t index; !loop->has_stopped && (index = loop->next++) < loop->count;)
        if (!loop->work(index, loop->data))
            loop->has_stopped = true;
    return NULL;
}

size_t parallel_for(size_t count, size_t threads, bool (*work)(size_t index, void *data),
                    void *data)
{
    struct loop loop = {.count = count, .work = work, .data = data};
    pthread_t others[MOST_THREADS - 1];
    size_t started = 0;
    while (started < COUNT_OF(others) && started + 1 < least(threads, count) &&
           pthread_create(&others[started], NULL, run_loop, &loop) == 0)
        started++;
    run_loop(&loop);
    while (started > 0)
        pthread_join(others[--started], NULL);
    return least(loop.next, count);
}
