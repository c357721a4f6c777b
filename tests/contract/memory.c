/* Plain memory, streams and capture modes: what the repairs build on. */
#include "support/gpu.h"
#include "support/testing.h"

#include <pthread.h>
#include <string.h>

static CUcontext primary;

TEST(an_empty_plain_allocation_is_invalid)
{
    CUdeviceptr address;
    assert_result(cuMemAlloc_v2(&address, 0), CUDA_ERROR_INVALID_VALUE);
}

TEST(a_plain_allocation_that_is_out_of_memory_clears_the_pointer)
{
    CUdeviceptr address = 1;
    assert_result(cuMemAlloc_v2(&address, 900 * GIB), CUDA_ERROR_OUT_OF_MEMORY);
    assert_int_equal(address, 0);
}

TEST(the_check_kernel_counts_wrong_words)
{
    CUdeviceptr address;
    assert_ok(cuMemAlloc_v2(&address, 4096));
    fill(address, 1024, 7, NULL);
    check(address, 1024, 7, NULL);
    assert_int_equal(take_errors(), 0);
    check(address, 1024, 8, NULL);
    assert_int_not_equal(take_errors(), 0);
    assert_ok(cuMemFree_v2(address));
}

TEST(a_block_above_one_mib_takes_whole_two_mib_pages)
{
    CUdeviceptr blocks[16];
    uint64_t before = free_memory();
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        assert_ok(cuMemAlloc_v2(&blocks[i], i % 2 ? MIB + 512 : 2 * MIB + 512));
    assert_int_equal(before - free_memory(), 8 * (2 + 4) * MIB);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        assert_ok(cuMemFree_v2(blocks[i]));
}

TEST(a_plain_allocation_does_not_wait_but_its_free_waits_for_the_whole_device)
{
    CUdeviceptr address;
    struct gate *gate = stall(new_stream());
    assert_ok(cuMemAlloc_v2(&address, 64 * MIB));
    assert_true(gate_open(gate));
    gate = stall_for(new_stream(), 100 * MILLISECOND);
    assert_ok(cuMemFree_v2(address));
    assert_false(gate_open(gate));
}

TEST(freeing_a_small_block_waits_too)
{
    CUdeviceptr kept;
    CUdeviceptr address;
    assert_ok(cuMemAlloc_v2(&kept, 512));
    assert_ok(cuMemAlloc_v2(&address, 512));
    struct gate *gate = stall_for(new_stream(), 100 * MILLISECOND);
    assert_ok(cuMemFree_v2(address));
    assert_false(gate_open(gate));
}

TEST(an_event_is_not_ready_until_its_stream_has_passed_it)
{
    CUstream stream = new_stream();
    CUevent event;
    assert_ok(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    struct gate *gate = stall(stream);
    assert_ok(cuEventRecord(event, stream));
    assert_result(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    assert_ok(cuStreamDestroy_v2(stream));
    assert_result(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    assert_true(gate_open(gate));
    assert_ok(cuEventSynchronize(event));
    assert_ok(cuEventQuery(event));
}

TEST(a_destroyed_streams_handle_comes_back)
{
    CUstream handles[64];
    bool has_repeated = false;
    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        handles[i] = new_stream();
        assert_ok(cuStreamDestroy_v2(handles[i]));
        for (size_t earlier = 0; earlier < i; earlier++)
            has_repeated |= handles[earlier] == handles[i];
    }
    assert_true(has_repeated);
}

TEST(a_primary_block_serves_another_context_and_outlives_it_and_its_own_blocks_do_not)
{
    CUdeviceptr shared;
    CUdeviceptr own;
    CUcontext other;
    size_t size;
    assert_ok(cuMemAlloc_v2(&shared, 4096));
    assert_ok(cuCtxCreate_v2(&other, 0, 0));
    struct kernels first = kernels_load();
    assert_ok(cuMemAlloc_v2(&own, 64 * MIB));
    fill(shared, 1024, 5, NULL);
    assert_int_equal(take_errors(), 0);
    assert_ok(cuCtxDestroy_v2(other));
    kernels = first;
    check(shared, 1024, 5, NULL);
    assert_int_equal(take_errors(), 0);
    assert_result(cuMemGetAddressRange_v2(NULL, &size, own), CUDA_ERROR_NOT_FOUND);
}

static CUresult end_capture(CUstream stream)
{
    CUgraph graph;
    CUresult result = cuStreamEndCapture(stream, &graph);
    return result == CUDA_SUCCESS ? cuGraphDestroy(graph) : result;
}

struct errand {
    CUstreamCaptureMode mode;
    CUdeviceptr address;
    CUresult result;
};

static void *free_in_mode(void *data)
{
    struct errand *errand = data;
    cuCtxSetCurrent(primary);
    cuThreadExchangeStreamCaptureMode(&errand->mode);
    errand->result = cuMemFree_v2(errand->address);
    return NULL;
}

static void make_unsafe_calls(CUstreamCaptureMode mode, CUresult expected, CUresult expected_end)
{
    CUstream stream = new_stream();
    CUevent event;
    CUdeviceptr address;
    struct errand errand = {.mode = mode};
    pthread_t thread;
    assert_ok(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    assert_ok(cuEventRecord(event, stream));
    assert_ok(cuEventSynchronize(event));
    assert_ok(cuMemAlloc_v2(&errand.address, MIB));
    for (int call = 0; call < 3; call++) {
        assert_ok(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        assert_ok(cuThreadExchangeStreamCaptureMode(&mode));
        if (call == 2 && pthread_create(&thread, NULL, free_in_mode, &errand) == 0)
            pthread_join(thread, NULL);
        CUresult result = call == 0   ? cuMemAlloc_v2(&address, MIB)
                          : call == 1 ? cuEventQuery(event)
                                      : errand.result;
        assert_ok(cuThreadExchangeStreamCaptureMode(&mode));
        assert_result(end_capture(stream), expected_end);
        assert_result(result, expected);
    }
}

TEST(allocating_querying_and_freeing_ruin_a_global_capture)
{
    make_unsafe_calls(CU_STREAM_CAPTURE_MODE_GLOBAL, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                      CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST(in_relaxed_mode_they_do_not)
{
    make_unsafe_calls(CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_SUCCESS, CUDA_SUCCESS);
}

TEST(a_ruined_capture_has_no_id)
{
    CUstream stream = new_stream();
    CUstreamCaptureStatus status;
    cuuint64_t id = 0;
    assert_ok(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    assert_result(cuStreamSynchronize(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    assert_ok(cuStreamGetCaptureInfo_v2(stream, &status, &id, NULL, NULL, NULL));
    assert_result(end_capture(stream), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    assert_int_equal(status, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    assert_int_equal(id, 0);
}

TEST(asking_the_null_stream_about_a_blocking_capture_fails_and_does_no_harm)
{
    CUstream stream;
    CUstreamCaptureStatus status;
    assert_ok(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    assert_ok(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUresult result = cuStreamIsCapturing(CU_STREAM_LEGACY, &status);
    assert_ok(end_capture(stream));
    assert_result(result, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

TEST(made_up_ipc_handles_are_invalid_and_ones_own_is_the_wrong_context)
{
    CUipcMemHandle handle = {{0}};
    CUdeviceptr address;
    CUdeviceptr opened;
    assert_result(cuIpcOpenMemHandle_v2(&opened, handle, 1), CUDA_ERROR_INVALID_VALUE);
    memset(handle.reserved + 24, 'x', sizeof handle.reserved - 24);
    assert_result(cuIpcOpenMemHandle_v2(&opened, handle, 1), CUDA_ERROR_INVALID_VALUE);
    assert_ok(cuMemAlloc_v2(&address, MIB));
    assert_ok(cuIpcGetMemHandle(&handle, address));
    assert_result(cuIpcOpenMemHandle_v2(&opened, handle, 1), CUDA_ERROR_INVALID_CONTEXT);
}

TEST(pool_memory_has_no_ipc_handle)
{
    CUipcMemHandle handle;
    assert_result(cuIpcGetMemHandle(&handle, allocate_async(MIB, NULL)), CUDA_ERROR_INVALID_VALUE);
}

TEST(a_captured_allocation_takes_no_memory)
{
    CUstream stream = new_stream();
    CUstreamCaptureStatus status;
    CUgraph graph;
    uint64_t before = free_memory();
    assert_ok(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    allocate_async(GIB, stream);
    assert_ok(cuStreamIsCapturing(stream, &status));
    assert_int_equal(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    assert_ok(cuStreamEndCapture(stream, &graph));
    assert_true(free_memory() + GIB / 2 > before);
    assert_ok(cuGraphDestroy(graph));
}

TEST(a_stream_tells_its_context_while_that_is_not_current)
{
    CUstream stream = new_stream();
    CUcontext other;
    CUcontext found;
    assert_ok(cuCtxCreate_v2(&other, 0, 0));
    assert_ok(cuStreamGetCtx(stream, &found));
    assert_ptr_equal(found, primary);
    assert_ok(cuCtxDestroy_v2(other));
    assert_ok(cuCtxSetCurrent(primary));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_plain_allocation_is_invalid),
        cmocka_unit_test(a_plain_allocation_that_is_out_of_memory_clears_the_pointer),
        cmocka_unit_test(the_check_kernel_counts_wrong_words),
        cmocka_unit_test(a_block_above_one_mib_takes_whole_two_mib_pages),
        cmocka_unit_test(a_plain_allocation_does_not_wait_but_its_free_waits_for_the_whole_device),
        cmocka_unit_test(freeing_a_small_block_waits_too),
        cmocka_unit_test(an_event_is_not_ready_until_its_stream_has_passed_it),
        cmocka_unit_test(a_destroyed_streams_handle_comes_back),
        cmocka_unit_test(
            a_primary_block_serves_another_context_and_outlives_it_and_its_own_blocks_do_not),
        cmocka_unit_test(allocating_querying_and_freeing_ruin_a_global_capture),
        cmocka_unit_test(in_relaxed_mode_they_do_not),
        cmocka_unit_test(a_ruined_capture_has_no_id),
        cmocka_unit_test(asking_the_null_stream_about_a_blocking_capture_fails_and_does_no_harm),
        cmocka_unit_test(made_up_ipc_handles_are_invalid_and_ones_own_is_the_wrong_context),
        cmocka_unit_test(pool_memory_has_no_ipc_handle),
        cmocka_unit_test(a_captured_allocation_takes_no_memory),
        cmocka_unit_test(a_stream_tells_its_context_while_that_is_not_current),
    };
    primary = gpu_start();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
