/* What the pool repair promises beyond the driver's contract. Run under the shim, with pools that
 * the driver refuses or with pool-always, on either driver. */
#include "support/gpu.h"
#include "support/testing.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORDS 1024

static CUcontext primary;
static CUmemoryPool pool;

static uint64_t reserved(void)
{
    return pool_figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
}

static int empty_the_pool(void **state)
{
    (void)state;
    set_threshold(pool, UINT64_MAX);
    return take_errors() != 0 || cuMemPoolTrimTo(pool, 0) != CUDA_SUCCESS || reserved() != 0;
}

static CUdeviceptr allocate_and_free(uint64_t size, CUstream stream)
{
    CUdeviceptr address = allocate_async(size, stream);
    assert_ok(cuMemFreeAsync(address, stream));
    return address;
}

/* Waits by an event, which tells the stand-in nothing. */
static void drain(CUstream stream)
{
    CUevent event;
    assert_ok(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    assert_ok(cuEventRecord(event, stream));
    assert_ok(cuEventSynchronize(event));
    assert_ok(cuEventDestroy_v2(event));
}

static void on_another_thread(void *(*body)(void *), void *data)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, body, data), 0);
    pthread_join(thread, NULL);
}

/* First, while the device has seen one stream and frees record no event. */
TEST(the_first_streams_unmarked_free_is_not_given_to_the_second)
{
    CUstream first = new_stream();
    struct gate *gate = stall(first);
    CUdeviceptr address = allocate_and_free(MIB, first);
    assert_int_not_equal(allocate_and_free(MIB, new_stream()), address);
    assert_true(gate_open(gate));
}

TEST(a_freed_block_is_its_own_streams_at_once_and_anothers_after_the_free_has_run)
{
    CUstream stream = new_stream();
    struct gate *gate = stall(stream);
    CUdeviceptr address = allocate_and_free(MIB, stream);
    assert_int_equal(allocate_and_free(MIB, stream), address);
    CUdeviceptr other = allocate_async(MIB, new_stream());
    assert_int_not_equal(other, address);
    assert_true(gate_open(gate));
    drain(stream);
    assert_int_equal(allocate_and_free(MIB, new_stream()), address);
    assert_ok(cuMemFree_v2(other));
}

TEST(a_new_stream_with_a_destroyed_ones_handle_does_not_inherit_its_blocks)
{
    CUstream stream = new_stream();
    CUstream destroyed = stream;
    struct gate *gate = stall(stream);
    CUdeviceptr address = allocate_and_free(MIB, stream);
    assert_ok(cuStreamDestroy_v2(stream));
    int tries = 0;
    do {
        stream = new_stream();
        assert_int_not_equal(allocate_and_free(MIB, stream), address);
    } while (stream != destroyed && ++tries < 8);
    assert_true(gate_open(gate));
}

static void *use_per_thread_stream(void *address)
{
    MUST(cuCtxSetCurrent(primary));
    MUST(cuMemAllocAsync_ptsz(address, MIB, NULL));
    MUST(cuMemFreeAsync_ptsz(*(CUdeviceptr *)address, NULL));
    return NULL;
}

TEST(each_threads_own_stream_is_a_stream_of_its_own)
{
    struct gate *gate = stall(CU_STREAM_PER_THREAD);
    CUdeviceptr mine = allocate_and_free(MIB, CU_STREAM_PER_THREAD);
    CUdeviceptr theirs;
    on_another_thread(use_per_thread_stream, &theirs);
    assert_int_not_equal(theirs, mine);
    assert_true(gate_open(gate));
}

TEST(a_block_freed_at_once_still_waits_for_its_earlier_owner)
{
    CUstream stream = new_stream();
    struct gate *gate = stall(stream);
    CUdeviceptr address = allocate_and_free(MIB, stream);
    assert_ok(cuMemFree_v2(allocate_async(MIB, stream)));
    assert_int_not_equal(allocate_and_free(MIB, new_stream()), address);
    assert_result(cuMemFree_v2(address), CUDA_ERROR_INVALID_VALUE);
    assert_true(gate_open(gate));
}

TEST(idle_blocks_stay_while_another_stream_is_busy_and_go_once_none_is)
{
    CUstream busy = new_stream();
    CUstream stream = new_stream();
    set_threshold(pool, 0);
    struct gate *gate = stall(busy);
    allocate_and_free(8 * MIB, stream);
    assert_ok(cuStreamSynchronize(stream));
    assert_int_equal(reserved(), 8 * MIB);
    assert_true(gate_open(gate));
    assert_ok(cuCtxSynchronize());
    assert_int_equal(reserved(), 0);

    fill(allocate_and_free(8 * MIB, stream), 0, 0, stream);
    assert_ok(cuStreamSynchronize(stream));
    assert_int_equal(reserved(), 0);
}

TEST(on_a_full_card_a_stream_waits_for_anothers_block_and_idle_ones_make_way)
{
    CUstream first = new_stream();
    CUstream second = new_stream();
    CUdeviceptr fillers[MOST_FILLERS];
    CUdeviceptr address = allocate_async(GIB, first);
    size_t filler_count = fill_card(fillers, 64 * MIB);

    fill(address, WORDS, 1, first);
    struct gate *gate = stall(first);
    check(address, WORDS, 1, first);
    assert_ok(cuMemFreeAsync(address, first));
    assert_int_equal(allocate_async(GIB, second), address);
    fill(address, WORDS, 2, second);
    assert_result(cuStreamQuery(second), CUDA_ERROR_NOT_READY);
    assert_true(gate_open(gate));
    assert_ok(cuMemFreeAsync(address, second));

    allocate_and_free(256 * MIB, first);
    assert_int_equal(reserved(), 256 * MIB);
    assert_ok(cuMemAlloc_v2(&fillers[filler_count++], 1000 * MIB));
    assert_int_equal(reserved(), 0);
    while (filler_count > 0)
        assert_ok(cuMemFree_v2(fillers[--filler_count]));
    assert_int_equal(take_errors(), 0);
}

static void assert_no_hoard(uint64_t (*next_size)(uint64_t size, uint64_t *random),
                            size_t live_count)
{
    CUmemPoolProps props = pool_props(0);
    CUmemoryPool own;
    CUdeviceptr live[8] = {0};
    uint64_t random = 1;
    uint64_t size = MIB;
    assert_ok(cuMemPoolCreate(&own, &props));
    for (size_t i = 0; i < 700; i++) {
        assert_ok(cuMemFreeAsync(live[i % live_count], NULL));
        size = next_size(size, &random);
        assert_ok(cuMemAllocFromPoolAsync(&live[i % live_count], size, own, NULL));
    }
    assert_in_range(pool_figure(own, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH), 0,
                    5 * pool_figure(own, CU_MEMPOOL_ATTR_USED_MEM_HIGH));
    for (size_t i = 0; i < live_count; i++)
        assert_ok(cuMemFreeAsync(live[i], NULL));
    assert_ok(cuMemPoolDestroy(own));
    assert_ok(cuCtxSynchronize());
}

static uint64_t grow_slowly(uint64_t size, __attribute__((unused)) uint64_t *random)
{
    return size + size / 100;
}

static uint64_t jump_about(__attribute__((unused)) uint64_t size, uint64_t *random)
{
    return 1 + next_random(random) % (256 * MIB);
}

TEST(ever_changing_sizes_do_not_hoard_the_card)
{
    uint64_t before = free_memory();
    assert_no_hoard(grow_slowly, 1);
    assert_no_hoard(grow_slowly, 2);
    assert_no_hoard(jump_about, 8);
    assert_true(free_memory() + 16 * MIB >= before);
}

/* Too large for powers of two to keep within the limit on slack. */
TEST(ever_growing_sizes_of_many_gib_do_not_hoard_the_card)
{
    for (uint64_t size = 8 * GIB + 2 * MIB; size < 12 * GIB; size += 256 * MIB) {
        allocate_and_free(size, NULL);
        assert_in_range(reserved(), 0, 5 * size);
    }
}

/* The limit on slack is a share of the card, so the size that cannot be rounded up is too. */
TEST(exact_fits_are_found_again)
{
    size_t total;
    assert_ok(cuDeviceTotalMem_v2(&total, 0));
    uint64_t size = GIB;
    while (size < total / 5)
        size *= 2;
    CUdeviceptr live[2];
    for (int round = 0; round < 4; round++) {
        live[0] = allocate_async(size + 2 * MIB, NULL);
        live[1] = allocate_async(size + 4 * MIB, NULL);
        assert_ok(cuMemFreeAsync(live[round % 2], NULL));
        assert_ok(cuMemFreeAsync(live[1 - round % 2], NULL));
        assert_int_equal(reserved(), 2 * size + 6 * MIB);
    }
}

static void *fill_and_empty_half(void *half)
{
    MUST(cuCtxSetCurrent(primary));
    CUstream stream = new_stream();
    uint64_t random = (uintptr_t)stream;
    for (int round = 0; round < 20; round++) {
        uint64_t size = *(uint64_t *)half - next_random(&random) % (*(uint64_t *)half / 2);
        MUST(cuMemFreeAsync(allocate_async(size, stream), stream));
    }
    MUST(cuStreamDestroy_v2(stream));
    return NULL;
}

TEST(threads_that_reclaim_at_once_each_get_their_share)
{
    pthread_t thread;
    uint64_t half = free_memory() / 32 * 15;
    assert_int_equal(pthread_create(&thread, NULL, fill_and_empty_half, &half), 0);
    fill_and_empty_half(&half);
    pthread_join(thread, NULL);
}

static void *use_the_pool_while_cancelled(void *is_through)
{
    MUST(cuCtxSetCurrent(primary));
    pthread_cancel(pthread_self());
    MUST(cuMemFreeAsync(allocate_async(MIB, NULL), NULL));
    MUST(cuMemPoolTrimTo(pool, 0));
    *(bool *)is_through = true;
    return NULL;
}

TEST(growing_and_trimming_are_not_cancellation_points)
{
    bool is_through = false;
    on_another_thread(use_the_pool_while_cancelled, &is_through);
    assert_true(is_through);
}

TEST(exports_are_refused_and_a_destroyed_handle_is_invalid)
{
    CUmemPoolProps props = pool_props(0);
    CUmemPoolPtrExportData data;
    CUmemoryPool own;
    CUdeviceptr address;
    int fd;
    assert_ok(cuMemPoolCreate(&own, &props));
    assert_ok(cuMemAllocFromPoolAsync(&address, MIB, own, NULL));
    assert_result(
        cuMemPoolExportToShareableHandle(&fd, own, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
        CUDA_ERROR_NOT_SUPPORTED);
    assert_result(cuMemPoolExportPointer(&data, address), CUDA_ERROR_NOT_SUPPORTED);
    assert_ok(cuMemFreeAsync(address, NULL));
    assert_ok(cuMemPoolDestroy(own));
    assert_result(cuMemAllocFromPoolAsync(&address, MIB, own, NULL), CUDA_ERROR_INVALID_VALUE);
    assert_result(cuMemPoolTrimTo(own, 0), CUDA_ERROR_INVALID_VALUE);
    assert_result(cuDeviceSetMemPool(0, own), CUDA_ERROR_INVALID_VALUE);
    assert_result(cuMemPoolDestroy(own), CUDA_ERROR_INVALID_VALUE);
}

/* Only the simulated driver obeys. Returns the version that the driver then gives. */
static int claim_version(const char *claimed)
{
    int version;
    assert_int_equal(
        claimed ? setenv("SIM_CLAIMS_VERSION", claimed, 1) : unsetenv("SIM_CLAIMS_VERSION"), 0);
    assert_ok(cuDriverGetVersion(&version));
    return version;
}

#if CUDA_VERSION >= 13040
#define ATTRIBUTE(name, number) CU_MEMPOOL_ATTR_##name
#else
#define ATTRIBUTE(name, number) (CUmemPool_attribute)(number)
#endif

static void check_properties(CUmemoryPool own, int version, int64_t max_size, bool decompresses)
{
    const struct {
        CUmemPool_attribute attribute;
        int since;
        size_t width;
        int64_t value;
    } properties[] = {
        {ATTRIBUTE(ALLOCATION_TYPE, 9), 13020, 4, CU_MEM_ALLOCATION_TYPE_PINNED},
        {ATTRIBUTE(EXPORT_HANDLE_TYPES, 10), 13020, 4, CU_MEM_HANDLE_TYPE_NONE},
        {ATTRIBUTE(LOCATION_ID, 11), 13020, 4, 0},
        {ATTRIBUTE(LOCATION_TYPE, 12), 13020, 4, CU_MEM_LOCATION_TYPE_DEVICE},
        {ATTRIBUTE(MAX_POOL_SIZE, 13), 13020, 8, max_size},
        {ATTRIBUTE(HW_DECOMPRESS_ENABLED, 14), 13020, 4, decompresses},
        {ATTRIBUTE(LOCALITY_DOMAIN_ID, 15), 13040, 4, -1},
        {(CUmemPool_attribute)1000, INT32_MAX, 0, 0},
    };
    for (size_t i = 0; i < COUNT_OF(properties); i++) {
        CUmemPool_attribute attribute = properties[i].attribute;
        bool is_known = version >= properties[i].since;
        uint64_t got[2];
        uint64_t expected[2];
        memset(got, 0x55, sizeof got);
        memset(expected, 0x55, sizeof expected);
        memcpy(expected, &properties[i].value, is_known ? properties[i].width : 0);
        assert_result(cuMemPoolGetAttribute(own, attribute, got),
                      is_known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
        assert_memory_equal(got, expected, sizeof got);
        assert_result(cuMemPoolGetAttribute(own, attribute, NULL), CUDA_ERROR_INVALID_VALUE);
        assert_result(cuMemPoolSetAttribute(own, attribute, got), CUDA_ERROR_INVALID_VALUE);
    }
}

TEST(a_pool_tells_its_properties_if_the_driver_knows_of_them)
{
    /* By number, for older headers: `usage`, and the device's decompression algorithms. */
    CUmemPoolProps props = pool_props(8 * GIB);
    int algorithms = 0;
    cuDeviceGetAttribute(&algorithms, (CUdevice_attribute)136, 0);
    ((char *)&props)[offsetof(CUmemPoolProps, maxSize) + sizeof props.maxSize] = algorithms ? 2 : 0;
    CUmemoryPool own;
    assert_ok(cuMemPoolCreate(&own, &props));
    const char *const claims[] = {"13010", "13020", "13030", "13040", NULL};
    for (size_t i = 0; i < COUNT_OF(claims); i++) {
        int version = claim_version(claims[i]);
        check_properties(pool, version, 0, false);
        check_properties(own, version, 8 * GIB, algorithms != 0);
    }
    assert_ok(cuMemPoolDestroy(own));
}

TEST(a_pool_in_a_locality_domain_allocates_if_the_driver_knows_of_domains)
{
    CUmemPoolProps props = pool_props(0);
    props.location.type = (CUmemLocationType)6;
    CUmemoryPool own;
    CUdeviceptr address;
    bool has_domains = claim_version("13040") >= 13040;
    CUresult result = has_domains ? cuMemPoolCreate(&own, &props) : CUDA_SUCCESS;
    claim_version(NULL);
    assert_ok(result);
    if (!has_domains)
        return;
    assert_ok(cuMemAllocFromPoolAsync(&address, MIB, own, NULL));
    fill(address, WORDS, 1, NULL);
    check(address, WORDS, 1, NULL);
    assert_ok(cuMemFreeAsync(address, NULL));
    assert_int_equal(take_errors(), 0);
    assert_ok(cuMemPoolDestroy(own));
}

static bool is_reused(CUdeviceptr address, CUstream stream)
{
    assert_ok(cuCtxSynchronize());
    CUdeviceptr got = allocate_async(MIB, stream);
    bool was_reused = got == address;
    assert_ok(cuMemFreeAsync(got, stream));
    assert_ok(cuMemPoolTrimTo(pool, 0));
    return was_reused;
}

/* The driver tells of a graph's end on a thread of its own. */
static void await_empty_pool(void)
{
    for (int tries = 0; tries < 500 && cuMemPoolTrimTo(pool, 0) == 0 && reserved() > 0; tries++)
        usleep(10000);
    assert_int_equal(reserved(), 0);
}

TEST(a_graphs_block_is_free_only_when_the_graph_and_its_executable_are_gone)
{
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphExec exec;
    assert_ok(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUdeviceptr address = allocate_and_free(MIB, stream);
    assert_int_equal(allocate_async(MIB, stream), address);
    fill(address, WORDS, 1, stream);
    assert_ok(cuStreamEndCapture(stream, &graph));
    assert_ok(cuGraphInstantiateWithFlags(&exec, graph, 0));
    assert_ok(cuGraphLaunch(exec, stream));
    assert_ok(cuMemFreeAsync(address, stream));
    assert_false(is_reused(address, stream));
    assert_ok(cuGraphDestroy(graph));
    assert_false(is_reused(address, stream));
    assert_int_equal(reserved(), MIB);
    assert_ok(cuGraphExecDestroy(exec));
    await_empty_pool();
}

TEST(a_capture_takes_no_block_that_earlier_work_or_another_branch_may_be_using)
{
    CUstream stream = new_stream();
    CUstream branch = new_stream();
    CUevent event;
    CUgraph graph;
    assert_ok(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    struct gate *gate = stall(stream);
    CUdeviceptr earlier = allocate_and_free(MIB, stream);
    assert_ok(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_ok(cuEventRecord(event, stream));
    assert_ok(cuStreamWaitEvent(branch, event, 0));
    CUdeviceptr trunk = allocate_and_free(MIB, stream);
    CUdeviceptr branched = allocate_and_free(MIB, branch);
    assert_ok(cuEventRecord(event, branch));
    assert_ok(cuStreamWaitEvent(stream, event, 0));
    assert_ok(cuStreamEndCapture(stream, &graph));
    assert_true(gate_open(gate));
    assert_true(trunk != earlier && branched != earlier && branched != trunk);
    assert_ok(cuGraphDestroy(graph));
    await_empty_pool();
}

TEST(a_ruined_capture_gives_its_blocks_back)
{
    CUstream stream = new_stream();
    CUgraph graph;
    CUdeviceptr address;
    assert_ok(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    allocate_async(MIB, stream);
    assert_result(cuStreamQuery(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    assert_result(cuMemAllocAsync(&address, MIB, stream), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    assert_result(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    await_empty_pool();
}

/* Makes the stand-in allocate, query an event and give a block back. */
static void *keep_the_pool_busy(void *streams)
{
    MUST(cuCtxSetCurrent(primary));
    for (size_t i = 0; i < 2; i++) {
        CUstream stream = ((CUstream *)streams)[i];
        MUST(cuMemFreeAsync(allocate_async(4 * MIB, stream), stream));
    }
    MUST(cuMemPoolTrimTo(pool, 0));
    return NULL;
}

TEST(its_own_driver_calls_ruin_no_capture_on_this_thread_or_another)
{
    CUstream stream = new_stream();
    CUstream others[] = {new_stream(), new_stream()};
    CUgraph graph;
    assert_ok(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    on_another_thread(keep_the_pool_busy, others);
    keep_the_pool_busy(others);
    assert_ok(cuStreamEndCapture(stream, &graph));
    assert_ok(cuGraphDestroy(graph));
    assert_int_equal(reserved(), 0);
}

static CUmemoryPool create_hoarding_pool(uint64_t max_size)
{
    CUmemoryPool capped;
    CUmemPoolProps props = pool_props(max_size);
    assert_ok(cuMemPoolCreate(&capped, &props));
    set_threshold(capped, UINT64_MAX);
    return capped;
}

TEST(padding_does_not_count_against_max_size)
{
    CUmemoryPool capped = create_hoarding_pool(1024 * MIB);
    CUdeviceptr blocks[2];
    assert_ok(cuMemAllocFromPoolAsync(&blocks[0], 544 * MIB, capped, NULL));
    assert_ok(cuMemFreeAsync(blocks[0], NULL));
    assert_ok(cuMemAllocFromPoolAsync(&blocks[0], 514 * MIB, capped, NULL));
    assert_ok(cuMemAllocFromPoolAsync(&blocks[1], 500 * MIB, capped, NULL));
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        assert_ok(cuMemFreeAsync(blocks[i], NULL));
    assert_ok(cuCtxSynchronize());
    assert_ok(cuMemPoolDestroy(capped));
}

/* Returns how many failed. */
static void *churn_in_pool(void *capped)
{
    static atomic_uint threads;
    uint64_t random = ++threads;
    uintptr_t failures = 0;
    MUST(cuCtxSetCurrent(primary));
    CUstream stream = new_stream();
    for (int i = 0; i < 500; i++) {
        CUdeviceptr block;
        if (cuMemAllocFromPoolAsync(&block, (next_random(&random) % 24 + 1) * 2 * MIB, capped,
                                    stream))
            failures++;
        else
            MUST(cuMemFreeAsync(block, stream));
    }
    MUST(cuStreamSynchronize(stream));
    MUST(cuStreamDestroy_v2(stream));
    return (void *)failures;
}

TEST(threads_that_together_stay_within_max_size_all_fit)
{
    CUmemoryPool capped = create_hoarding_pool(256 * MIB);
    pthread_t threads[4];
    uintptr_t failures = 0;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, churn_in_pool, capped);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *count;
        pthread_join(threads[i], &count);
        failures += (uintptr_t)count;
    }
    assert_int_equal(failures, 0);
    assert_in_range(pool_figure(capped, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH), 0, 256 * MIB);
    assert_ok(cuMemPoolDestroy(capped));
}

#define POOL_TEST(name) cmocka_unit_test_setup(name, empty_the_pool)

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(the_first_streams_unmarked_free_is_not_given_to_the_second),
        POOL_TEST(a_freed_block_is_its_own_streams_at_once_and_anothers_after_the_free_has_run),
        POOL_TEST(a_new_stream_with_a_destroyed_ones_handle_does_not_inherit_its_blocks),
        POOL_TEST(each_threads_own_stream_is_a_stream_of_its_own),
        POOL_TEST(a_block_freed_at_once_still_waits_for_its_earlier_owner),
        POOL_TEST(idle_blocks_stay_while_another_stream_is_busy_and_go_once_none_is),
        POOL_TEST(on_a_full_card_a_stream_waits_for_anothers_block_and_idle_ones_make_way),
        POOL_TEST(ever_changing_sizes_do_not_hoard_the_card),
        POOL_TEST(exports_are_refused_and_a_destroyed_handle_is_invalid),
        POOL_TEST(a_pool_tells_its_properties_if_the_driver_knows_of_them),
        POOL_TEST(a_pool_in_a_locality_domain_allocates_if_the_driver_knows_of_domains),
        POOL_TEST(a_graphs_block_is_free_only_when_the_graph_and_its_executable_are_gone),
        POOL_TEST(a_capture_takes_no_block_that_earlier_work_or_another_branch_may_be_using),
        POOL_TEST(a_ruined_capture_gives_its_blocks_back),
        POOL_TEST(its_own_driver_calls_ruin_no_capture_on_this_thread_or_another),
        POOL_TEST(ever_growing_sizes_of_many_gib_do_not_hoard_the_card),
        POOL_TEST(exact_fits_are_found_again),
        POOL_TEST(threads_that_reclaim_at_once_each_get_their_share),
        POOL_TEST(growing_and_trimming_are_not_cancellation_points),
        POOL_TEST(padding_does_not_count_against_max_size),
        POOL_TEST(threads_that_together_stay_within_max_size_all_fit),
    };
    primary = gpu_start();
    pool = default_pool();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
