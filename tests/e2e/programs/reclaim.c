/* Programs that leave a pending free on a card with no room for a second block: reclaim CASE. Each
 * prints "what result" for what it has tried. For either driver. */
#include "support/gpu.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SIZE (2 * GIB)

static CUcontext context;

static void free_on(CUstream stream)
{
    MUST(cuMemFreeAsync(allocate_async(SIZE, stream), stream));
}

static void allocate(void)
{
    CUdeviceptr address;
    CUresult result = cuMemAlloc_v2(&address, SIZE);
    printf("alloc %d\n", result);
}

static void run_threads(void *(*body)(void *), size_t count)
{
    pthread_t threads[4];
    for (size_t i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, body, (void *)i);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void running(void)
{
    CUstream stream = new_stream();
    CUdeviceptr address = allocate_async(SIZE, stream);
    fill(address, 1024, 5, stream);
    stall_for(stream, 200 * MILLISECOND);
    check(address, 1024, 5, stream);
    MUST(cuMemFreeAsync(address, stream));
    allocate();
    printf("errors %u\n", take_errors());
}

static void behind_a_collective(void)
{
    CUstream stream = new_stream();
    struct gate *gate = stall(stream);
    free_on(stream);
    allocate();
    allocate();
    printf("stalled %d\n", gate_open(gate));
    while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)
        continue;
    allocate();
}

static void too_small(void)
{
    CUdeviceptr address;
    CUstream stream = new_stream();
    struct gate *gate = stall(stream);
    MUST(cuMemFreeAsync(allocate_async(512, stream), stream));
    printf("alloc %d\n", cuMemAlloc_v2(&address, SIZE + SIZE / 2 + 128 * MIB));
    printf("stalled %d\n", gate_open(gate));
}

/* Its request is to be failed once by injection. */
static void room_from_elsewhere(void)
{
    CUdeviceptr address;
    size_t pitch;
    CUstream stream = new_stream();
    struct gate *gate = stall(stream);
    free_on(stream);
    printf("alloc %d\n", cuMemAllocPitch_v2(&address, &pitch, KIB, KIB, 4));
    printf("stalled %d\n", gate_open(gate));
}

static void before_a_collective(void)
{
    CUstream stream = new_stream();
    free_on(stream);
    while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)
        continue;
    struct gate *gate = stall(stream);
    allocate();
    printf("stalled %d\n", gate_open(gate));
}

static void beside_a_collective(void)
{
    CUstream stuck = new_stream();
    struct gate *gate = stall(stuck);
    MUST(cuMemFreeAsync(allocate_async(MIB, stuck), stuck));
    free_on(new_stream());
    allocate();
    printf("stalled %d\n", gate_open(gate));
}

/* An event on the null stream would put the second blocking stream behind the first. */
static void null_stream(void)
{
    CUstream second = new_blocking_stream();
    free_on(NULL);
    struct gate *gate = stall(new_blocking_stream());
    allocate();
    stall_for(second, 0);
    MUST(cuStreamSynchronize(second));
    printf("stalled %d\n", gate_open(gate));
}

static void capture_on(CUstream freeing, CUstream capturing)
{
    CUgraph graph;
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp props = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    free_on(freeing);
    MUST(cuStreamBeginCapture_v2(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUresult result = cuMemCreate(&handle, SIZE, &props, 0);
    printf("create %d\n", result);
    printf("capture %d\n", cuStreamEndCapture(capturing, &graph));
    if (result == CUDA_SUCCESS)
        MUST(cuMemRelease(handle));
}

static void beside_a_capture(void)
{
    capture_on(new_stream(), new_stream());
    allocate();
}

static void in_a_capture(void)
{
    CUstream stream = new_stream();
    capture_on(stream, stream);
    allocate();
}

static void under_a_blocking_capture(void)
{
    capture_on(NULL, new_blocking_stream());
    allocate();
}

static void destroyed(void)
{
    for (int i = 0; i < 100; i++) {
        CUstream stream = new_stream();
        MUST(cuMemFreeAsync(allocate_async(i == 90 ? SIZE : 512, stream), stream));
        MUST(cuStreamDestroy_v2(stream));
    }
    allocate();
}

static void destroyed_while_busy(void)
{
    CUstream stream = new_stream();
    CUdeviceptr address = allocate_async(SIZE, stream);
    stall_for(stream, 50 * MILLISECOND);
    MUST(cuMemFreeAsync(address, stream));
    MUST(cuStreamDestroy_v2(stream));
    usleep(200000);
    allocate();
}

static void after_a_ruined_capture(void)
{
    CUstream stream = new_stream();
    MUST(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    cuStreamSynchronize(stream);
    printf("capture %d\n", cuStreamEndCapture(stream, &(CUgraph){NULL}));
    free_on(stream);
    allocate();
}

static void after_captures_in_two_contexts(void)
{
    CUcontext other;
    MUST(cuCtxCreate_v2(&other, 0, 0));
    MUST(cuCtxSetCurrent(context));
    MUST(cuStreamBeginCapture_v2(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_RELAXED));
    MUST(cuCtxSetCurrent(other));
    MUST(cuStreamBeginCapture_v2(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_RELAXED));
    MUST(cuCtxSetCurrent(context));
    cuStreamSynchronize(CU_STREAM_PER_THREAD);
    printf("capture %d\n", cuStreamEndCapture(CU_STREAM_PER_THREAD, &(CUgraph){NULL}));
    MUST(cuCtxSetCurrent(other));
    MUST(cuStreamEndCapture(CU_STREAM_PER_THREAD, &(CUgraph){NULL}));
    MUST(cuCtxSetCurrent(context));
    free_on(new_stream());
    allocate();
}

static void *free_on_own_stream(void *unused)
{
    MUST(cuCtxSetCurrent(context));
    free_on(CU_STREAM_PER_THREAD);
    return unused;
}

static void another_thread(void)
{
    run_threads(free_on_own_stream, 1);
    allocate();
}

static void after_a_synchronization(void)
{
    CUstream stream = new_stream();
    free_on(stream);
    MUST(cuStreamSynchronize(stream));
    free_on(stream);
    allocate();
}

static void ended_context(void)
{
    CUcontext other;
    MUST(cuCtxCreate_v2(&other, 0, 0));
    CUstream streams[] = {NULL, new_stream(), new_stream()};
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        MUST(cuMemFreeAsync(allocate_async(512, streams[i]), streams[i]));
    MUST(cuStreamDestroy_v2(streams[2]));
    MUST(cuCtxDestroy_v2(other));
    free_on(NULL);
    allocate();
}

/* One thread runs out of memory again and again, while the others capture and end their streams. */
static void *race(void *index)
{
    CUdeviceptr address;
    CUgraph graph;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    MUST(cuCtxSetCurrent(context));
    MUST(cuThreadExchangeStreamCaptureMode(&mode));
    for (int i = 0; i < 300; i++) {
        if (!index) {
            MUST(cuMemAlloc_v2(&address, 1000 * GIB) - CUDA_ERROR_OUT_OF_MEMORY);
            continue;
        }
        CUstream stream = new_stream();
        MUST(cuMemFreeAsync(allocate_async(512, stream), stream));
        MUST(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        MUST(cuStreamEndCapture(stream, &graph));
        MUST(cuGraphDestroy(graph));
        MUST(cuStreamDestroy_v2(stream));
    }
    return NULL;
}

static void threads(void)
{
    run_threads(race, 4);
    free_on(NULL);
    allocate();
}

static atomic_bool has_joined_enough;

static void join_captures(void)
{
    CUstream side = new_stream();
    CUstream origin = new_stream();
    CUevent event;
    CUgraph graph;
    MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    for (int i = 0; i < 60000; i++) {
        MUST(cuStreamBeginCapture_v2(origin, CU_STREAM_CAPTURE_MODE_RELAXED));
        MUST(cuEventRecord(event, origin));
        for (volatile int delay = i % 3000; delay > 0; delay--)
            continue;
        MUST(cuStreamWaitEvent(side, event, 0));
        MUST(cuEventRecord(event, side));
        MUST(cuStreamWaitEvent(origin, event, 0));
        MUST(cuStreamEndCapture(origin, &graph));
        MUST(cuGraphDestroy(graph));
    }
    has_joined_enough = true;
}

/* At each synchronization the stand-in pool wants to know whether the context is idle. */
static void *join_or_synchronize(void *index)
{
    MUST(cuCtxSetCurrent(context));
    CUstream stream = new_stream();
    if (index)
        join_captures();
    while (!has_joined_enough) {
        MUST(cuMemFreeAsync(allocate_async(512, stream), stream));
        MUST(cuStreamSynchronize(stream));
    }
    return NULL;
}

static void joining(void)
{
    run_threads(join_or_synchronize, 2);
}

#define CASE(name)                                                                                 \
    if (strcmp(argv[1], #name) == 0)                                                               \
    return name(), EXIT_SUCCESS

int main(int argc, char **argv)
{
    CUdeviceptr fillers[MOST_FILLERS];
    if (argc != 2)
        return 2;
    context = gpu_start();
    fill_card(fillers, SIZE + SIZE / 2);
    CASE(running);
    CASE(behind_a_collective);
    CASE(too_small);
    CASE(room_from_elsewhere);
    CASE(before_a_collective);
    CASE(beside_a_collective);
    CASE(null_stream);
    CASE(beside_a_capture);
    CASE(in_a_capture);
    CASE(under_a_blocking_capture);
    CASE(destroyed);
    CASE(destroyed_while_busy);
    CASE(after_a_ruined_capture);
    CASE(after_captures_in_two_contexts);
    CASE(another_thread);
    CASE(after_a_synchronization);
    CASE(ended_context);
    CASE(threads);
    CASE(joining);
    return 2;
}
