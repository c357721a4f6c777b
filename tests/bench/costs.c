/* Times driver calls, and prints "name nanoseconds" for each. bench.py runs it in several ways. */
#include "support/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BATCHES 15
#define MOST_LIVE 100000

static CUstream streams[2];
static CUdeviceptr scratch;
static CUdeviceptr live[MOST_LIVE];
static size_t live_count;

static void get_current(int round)
{
    (void)round;
    CUcontext context;
    cuCtxGetCurrent(&context);
}

static void launch(int round)
{
    fill(scratch, 0, (uint64_t)round, streams[0]);
}

static void allocate_and_free(int round)
{
    (void)round;
    cuMemFreeAsync(allocate_async(MIB, streams[0]), streams[0]);
}

static void allocate_and_free_on_two_streams(int round)
{
    cuMemFreeAsync(allocate_async(MIB, streams[round % 2]), streams[round % 2]);
}

/* Any live block, so that a large table pays for its cache misses. */
static void replace_live_block(int round)
{
    (void)round;
    static uint64_t random = 1;
    CUdeviceptr *block = &live[next_random(&random) % live_count];
    cuMemFreeAsync(*block, streams[0]);
    *block = allocate_async(512, streams[0]);
}

static int compare_times(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void measure(const char *name, void (*operation)(int round), int rounds)
{
    uint64_t times[BATCHES];
    for (int batch = -BATCHES; batch < BATCHES; batch++) {
        uint64_t start = monotonic_ns();
        for (int round = 0; round < rounds; round++)
            operation(round);
        times[batch < 0 ? 0 : batch] = monotonic_ns() - start;
        MUST(cuCtxSynchronize());
    }
    qsort(times, BATCHES, sizeof *times, compare_times);
    uint64_t median = times[BATCHES / 2];
    printf("%s %.2f\n", name, (double)median / rounds);
}

static void measure_with_live_blocks(const char *beside_name, const char *among_name, size_t count)
{
    while (live_count < count)
        live[live_count++] = allocate_async(512, streams[0]);
    measure(beside_name, allocate_and_free, 5000);
    measure(among_name, replace_live_block, 20000);
}

int main(int argc, char **argv)
{
    gpu_start();
    streams[0] = new_stream();
    streams[1] = new_stream();
    set_threshold(default_pool(), UINT64_MAX);
    if (argc > 1 && strcmp(argv[1], "live") == 0) {
        measure_with_live_blocks("beside_few", "among_few", 100);
        measure_with_live_blocks("beside_many", "among_many", MOST_LIVE);
        return EXIT_SUCCESS;
    }
    MUST(cuMemAlloc_v2(&scratch, 512));
    measure("get_current", get_current, 100000);
    measure("launch", launch, 500);
    measure("one_stream", allocate_and_free, 5000);
    measure("two_streams", allocate_and_free_on_two_streams, 5000);
    return EXIT_SUCCESS;
}
