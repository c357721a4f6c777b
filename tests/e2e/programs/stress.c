/* Random allocations, frees, streams and events on several threads, with a pattern in every block:
 * stress SEED OPERATIONS. Memory that two users share by mistake shows as a wrong word or a fault.
 */
#include "support/gpu.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define THREADS 4
#define STREAMS 5 /* the null stream, the thread's own, and three that come and go */
#define SLOTS 48
#define MAILBOXES 8

struct block {
    CUdeviceptr address; /* 0 for an empty slot */
    uint64_t size;
    uint64_t seed;
    CUstream stream; /* of its last use */
};

struct worker {
    pthread_t thread;
    uint64_t random;
    uint64_t operations;
    CUstream streams[STREAMS];
    CUevent event;
    struct block blocks[SLOTS];
};

/* Blocks on their way to another thread, behind an event. */
static struct {
    pthread_mutex_t lock;
    struct block block;
    CUevent event;
} mailboxes[MAILBOXES];

static CUcontext context;
static CUmemoryPool pools[2];
static _Atomic uint64_t checked;

static uint64_t pick(struct worker *worker, uint64_t count)
{
    return next_random(&worker->random) % count;
}

/* The pattern covers both ends, so a block that is too small shows too. */
static void visit_ends(const struct block *block,
                       void (*kernel)(CUdeviceptr, uint64_t, uint64_t, CUstream))
{
    uint64_t words = least(block->size / 8, 128);
    kernel(block->address, words, block->seed, block->stream);
    kernel(block->address + block->size - 4 * words, words, ~block->seed, block->stream);
}

static void move(struct worker *worker, struct block *block, CUstream stream)
{
    if (block->stream != stream) {
        MUST(cuEventRecord(worker->event, block->stream));
        MUST(cuStreamWaitEvent(stream, worker->event, 0));
    }
    block->stream = stream;
}

static void allocate(struct worker *worker, struct block *block, CUstream stream)
{
    uint64_t size = 8 + 4 * pick(worker, UINT64_C(1) << pick(worker, 21));
    *block = (struct block){0, size, next_random(&worker->random), stream};
    uint64_t way = pick(worker, 64);
    if (way == 0)
        MUST(cuMemAlloc_v2(&block->address, size));
    else if (way < 16)
        MUST(cuMemAllocFromPoolAsync(&block->address, size, pools[way % 2], stream));
    else if (stream == CU_STREAM_PER_THREAD)
        MUST(cuMemAllocAsync_ptsz(&block->address, size, NULL));
    else
        MUST(cuMemAllocAsync(&block->address, size, stream));
    visit_ends(block, fill);
}

static void release(struct worker *worker, struct block *block)
{
    visit_ends(block, check);
    checked++;
    if (pick(worker, 64) == 0) {
        MUST(cuStreamSynchronize(block->stream));
        MUST(cuMemFree_v2(block->address));
    } else {
        MUST(cuMemFreeAsync(block->address, block->stream));
    }
    block->address = 0;
}

static void replace_stream(struct worker *worker)
{
    CUstream *stream = &worker->streams[2 + pick(worker, STREAMS - 2)];
    for (struct block *block = worker->blocks; block < worker->blocks + SLOTS; block++)
        if (block->address && block->stream == *stream)
            move(worker, block, CU_STREAM_PER_THREAD);
    MUST(cuStreamDestroy_v2(*stream));
    *stream = new_stream();
}

static void exchange(struct worker *worker, struct block *block, CUstream stream)
{
    size_t index = pick(worker, MAILBOXES);
    pthread_mutex_lock(&mailboxes[index].lock);
    struct block received = mailboxes[index].block;
    received.stream = stream;
    if (received.address)
        MUST(cuStreamWaitEvent(stream, mailboxes[index].event, 0));
    MUST(cuEventRecord(mailboxes[index].event, block->stream));
    mailboxes[index].block = *block;
    *block = received;
    pthread_mutex_unlock(&mailboxes[index].lock);
}

static void operate(struct worker *worker)
{
    struct block *block = &worker->blocks[pick(worker, SLOTS)];
    CUstream stream = worker->streams[pick(worker, STREAMS)];
    uint64_t choice = pick(worker, 1000);
    if (choice < 1)
        MUST(cuCtxSynchronize());
    else if (choice < 2)
        MUST(cuMemPoolTrimTo(pools[pick(worker, 2)], pick(worker, 8 * MIB)));
    else if (choice < 10)
        replace_stream(worker);
    else if (choice < 20)
        MUST(cuStreamSynchronize(stream));
    else if (choice < 40)
        cuStreamQuery(stream);
    else if (!block->address)
        allocate(worker, block, stream);
    else if (choice < 100)
        exchange(worker, block, stream);
    else if (choice < 300)
        move(worker, block, stream);
    else
        release(worker, block);
}

/* A real device keeps up with the host unless its streams are held back now and then. */
static void hold_back(struct worker *worker)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    stall_for(worker->streams[pick(worker, STREAMS)], MILLISECOND / 2);
    pthread_mutex_unlock(&lock);
}

static void *work(void *data)
{
    struct worker *worker = data;
    MUST(cuCtxSetCurrent(context));
    MUST(cuEventCreate(&worker->event, CU_EVENT_DISABLE_TIMING));
    for (size_t i = 0; i < STREAMS; i++)
        worker->streams[i] = i == 0 ? NULL : i == 1 ? CU_STREAM_PER_THREAD : new_stream();
    for (uint64_t done = 0; done < worker->operations; done++) {
        operate(worker);
        if (done % 100 == 0)
            hold_back(worker);
    }
    for (struct block *block = worker->blocks; block < worker->blocks + SLOTS; block++)
        if (block->address)
            release(worker, block);
    MUST(cuStreamSynchronize(CU_STREAM_PER_THREAD));
    return NULL;
}

int main(int argc, char **argv)
{
    static struct worker workers[THREADS];
    if (argc != 3)
        return 2;
    context = gpu_start();
    CUmemPoolProps props = pool_props(0);
    pools[0] = default_pool();
    MUST(cuMemPoolCreate(&pools[1], &props));
    set_threshold(pools[0], 256 * MIB);
    for (size_t i = 0; i < MAILBOXES; i++) {
        pthread_mutex_init(&mailboxes[i].lock, NULL);
        MUST(cuEventCreate(&mailboxes[i].event, CU_EVENT_DISABLE_TIMING));
    }
    for (uint64_t i = 0; i < THREADS; i++) {
        workers[i].random = (strtoull(argv[1], NULL, 10) * THREADS + i + 1) * 0x9e3779b97f4a7c15;
        workers[i].operations = strtoull(argv[2], NULL, 10) / THREADS;
        pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);

    MUST(cuCtxSynchronize());
    for (size_t i = 0; i < MAILBOXES; i++) {
        mailboxes[i].block.stream = NULL;
        if (mailboxes[i].block.address)
            release(&workers[0], &mailboxes[i].block);
    }
    uint32_t errors = take_errors();
    uint64_t leaked = pool_figure(pools[0], CU_MEMPOOL_ATTR_USED_MEM_CURRENT) +
                      pool_figure(pools[1], CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
    printf("%llu blocks checked, %u wrong words, %llu bytes leaked\n", (unsigned long long)checked,
           errors, (unsigned long long)leaked);
    return errors > 0 || leaked > 0;
}
