/* The stream-ordered allocator. The shim's stand-in must pass these too. */
#include "support/gpu.h"
#include "support/testing.h"

static CUcontext primary;

static CUmemoryPool create_pool(uint64_t max_size)
{
    CUmemoryPool pool;
    CUmemPoolProps props = pool_props(max_size);
    assert_ok(cuMemPoolCreate(&pool, &props));
    return pool;
}

static CUdeviceptr allocate_from(CUmemoryPool pool, uint64_t size)
{
    CUdeviceptr address;
    assert_ok(cuMemAllocFromPoolAsync(&address, size, pool, NULL));
    return address;
}

TEST(nothing_is_a_null_pointer_which_can_be_freed)
{
    assert_int_equal(allocate_async(0, NULL), 0);
    assert_ok(cuMemFreeAsync(0, NULL));
}

TEST(a_second_free_is_invalid)
{
    CUdeviceptr address = allocate_async(MIB, NULL);
    assert_ok(cuMemFreeAsync(address, NULL));
    assert_result(cuMemFreeAsync(address, NULL), CUDA_ERROR_INVALID_VALUE);
}

TEST(without_a_context_allocation_says_so)
{
    CUdeviceptr address;
    assert_ok(cuCtxSetCurrent(NULL));
    CUresult result = cuMemAllocAsync(&address, MIB, NULL);
    assert_ok(cuCtxSetCurrent(primary));
    assert_result(result, CUDA_ERROR_INVALID_CONTEXT);
}

TEST(a_stream_of_its_own_needs_no_current_context)
{
    CUdeviceptr address;
    CUstream stream = new_stream();
    assert_ok(cuCtxSetCurrent(NULL));
    CUresult result = cuMemAllocAsync(&address, MIB, stream);
    assert_ok(cuCtxSetCurrent(primary));
    assert_ok(result);
    assert_ok(cuMemFreeAsync(address, stream));
}

TEST(small_allocations_are_aligned_to_512_bytes)
{
    CUdeviceptr first = allocate_async(1, NULL);
    CUdeviceptr second = allocate_async(1, NULL);
    assert_int_not_equal(first, second);
    assert_int_equal((first | second) % 512, 0);
    assert_ok(cuMemFreeAsync(first, NULL));
    assert_ok(cuMemFreeAsync(second, NULL));
}

TEST(neither_allocation_nor_any_free_waits)
{
    CUstream stream = new_stream();
    CUdeviceptr finished = allocate_async(MIB, stream);
    CUdeviceptr plain;
    assert_ok(cuMemAlloc_v2(&plain, MIB));
    assert_ok(cuStreamSynchronize(stream));
    struct gate *gate = stall(stream);
    assert_ok(cuMemFreeAsync(allocate_async(100 * MIB, stream), stream));
    assert_ok(cuMemFreeAsync(plain, stream));
    assert_ok(cuMemFree_v2(finished));
    assert_true(gate_open(gate));
    assert_int_equal(take_errors(), 0);
}

static void free_behind_running_work(CUstream freeing, CUstream other)
{
    CUdeviceptr first = allocate_async(MIB, freeing);
    fill(first, 1024, 1, freeing);
    assert_ok(cuStreamSynchronize(freeing));
    struct gate *gate = stall(freeing);
    check(first, 1024, 1, freeing);
    assert_ok(cuMemFreeAsync(first, freeing));

    CUdeviceptr second = allocate_async(MIB, other);
    fill(second, 1024, 2, other);
    assert_ok(cuStreamSynchronize(other));
    assert_true(gate_open(gate));
    assert_ok(cuMemFreeAsync(second, other));
    assert_int_equal(take_errors(), 0);
}

TEST(another_stream_does_not_get_memory_before_its_free_has_run)
{
    free_behind_running_work(new_stream(), new_stream());
    free_behind_running_work(NULL, new_stream());
    free_behind_running_work(new_stream(), CU_STREAM_PER_THREAD);
}

TEST(the_per_thread_flavour_frees_on_the_per_thread_stream)
{
    CUdeviceptr first;
    CUstream other = new_stream();
    assert_ok(cuMemAllocAsync_ptsz(&first, MIB, NULL));
    fill(first, 1024, 1, CU_STREAM_PER_THREAD);
    assert_ok(cuStreamSynchronize_ptsz(NULL));
    struct gate *gate = stall(CU_STREAM_PER_THREAD);
    check(first, 1024, 1, CU_STREAM_PER_THREAD);
    assert_ok(cuMemFreeAsync_ptsz(first, NULL));
    CUdeviceptr second = allocate_async(MIB, other);
    fill(second, 1024, 2, other);
    assert_ok(cuStreamSynchronize(other));
    assert_true(gate_open(gate));
    assert_ok(cuMemFreeAsync(second, other));
    assert_int_equal(take_errors(), 0);
}

TEST(attributes_start_as_documented_and_read_back)
{
    CUmemoryPool pool = create_pool(0);
    for (CUmemPool_attribute which = 1; which <= 3; which++) {
        int values[2] = {-1, -1};
        assert_ok(cuMemPoolGetAttribute(pool, which, values));
        assert_true(values[0] == 1 && values[1] == -1);
        assert_ok(cuMemPoolSetAttribute(pool, which, &(int){0}));
        assert_int_equal(pool_figure(pool, which), 0);
    }
    assert_int_equal(pool_figure(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD), 0);
    set_threshold(pool, UINT64_MAX);
    assert_int_equal(pool_figure(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD), UINT64_MAX);
    cuuint64_t one = 1;
    assert_result(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &one), 1);
    assert_result(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &one), 1);
    assert_result(cuMemPoolGetAttribute(pool, 99, &one), 1);
    assert_ok(cuMemPoolDestroy(pool));
}

TEST(the_figures_follow_use_and_a_reset_high_water_mark_starts_from_the_present)
{
    CUmemoryPool pool = create_pool(0);
    set_threshold(pool, UINT64_MAX);
    CUdeviceptr kept = allocate_from(pool, 8 * MIB);
    assert_ok(cuMemFreeAsync(allocate_from(pool, 64 * MIB), NULL));
    assert_ok(cuCtxSynchronize());
    assert_int_equal(pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 8 * MIB);
    assert_int_equal(pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH), 72 * MIB);
    assert_in_range(pool_figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 72 * MIB, 96 * MIB);
    assert_in_range(pool_figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH), 72 * MIB, 96 * MIB);
    assert_ok(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &(cuuint64_t){0}));
    assert_int_equal(pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH), 8 * MIB);
    assert_ok(cuMemFreeAsync(kept, NULL));
    assert_ok(cuMemPoolDestroy(pool));
}

TEST(idle_memory_goes_back_above_the_threshold_and_on_trim)
{
    CUmemoryPool pool = create_pool(0);
    assert_ok(cuMemFreeAsync(allocate_from(pool, 64 * MIB), NULL));
    assert_ok(cuCtxSynchronize());
    assert_int_equal(pool_figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0);
    set_threshold(pool, GIB);
    assert_ok(cuMemFreeAsync(allocate_from(pool, 64 * MIB), NULL));
    assert_ok(cuCtxSynchronize());
    assert_ok(cuMemPoolTrimTo(pool, 64 * MIB));
    assert_int_equal(pool_figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 64 * MIB);
    uint64_t before = free_memory();
    assert_ok(cuMemPoolTrimTo(pool, 0));
    assert_int_equal(pool_figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0);
    assert_true(free_memory() >= before + 64 * MIB);
    assert_ok(cuMemPoolDestroy(pool));
}

TEST(max_size_is_a_limit_on_what_is_in_use_at_once)
{
    CUmemoryPool pool = create_pool(128 * MIB);
    CUdeviceptr refused = 0;
    CUdeviceptr first = allocate_from(pool, 96 * MIB);
    assert_result(cuMemAllocFromPoolAsync(&refused, 64 * MIB, pool, NULL),
                  CUDA_ERROR_OUT_OF_MEMORY);
    assert_ok(cuMemFreeAsync(first, NULL));
    assert_ok(cuMemFreeAsync(allocate_from(pool, 128 * MIB), NULL));
    assert_in_range(pool_figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH), 0, 128 * MIB);
    assert_ok(cuMemPoolDestroy(pool));
}

TEST(the_current_pool_serves_until_it_is_destroyed_and_its_memory_outlives_it)
{
    CUmemoryPool pool = create_pool(0);
    CUmemoryPool current;
    assert_ok(cuDeviceSetMemPool(0, pool));
    assert_ok(cuDeviceGetMemPool(&current, 0));
    assert_ptr_equal(current, pool);
    CUdeviceptr address = allocate_async(MIB, NULL);
    assert_int_equal(pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), MIB);
    fill(address, 1024, 3, NULL);
    assert_ok(cuMemPoolDestroy(pool));
    assert_ok(cuDeviceGetMemPool(&current, 0));
    assert_ptr_equal(current, default_pool());
    check(address, 1024, 3, NULL);
    assert_ok(cuMemFreeAsync(address, NULL));
    assert_int_equal(take_errors(), 0);
    assert_result(cuMemPoolDestroy(default_pool()), CUDA_ERROR_INVALID_VALUE);
}

TEST(the_default_pool_is_the_same_by_location)
{
    CUmemoryPool pool = NULL;
#if HAS_POOLS_BY_LOCATION
    CUmemLocation location = pool_props(0).location;
    assert_ok(cuMemGetDefaultMemPool(&pool, &location, CU_MEM_ALLOCATION_TYPE_PINNED));
#else
    assert_ok(cuDeviceGetMemPool(&pool, 0));
#endif
    assert_ptr_equal(pool, default_pool());
}

TEST(a_pointer_knows_its_pool_and_its_size)
{
    CUdeviceptr address = allocate_async(3 * MIB, NULL);
    CUmemoryPool pool = NULL;
    CUdeviceptr base = 0;
    size_t size = 0;
    assert_ok(cuPointerGetAttribute(&pool, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, address + 8));
    assert_ptr_equal(pool, default_pool());
    assert_ok(cuMemGetAddressRange_v2(&base, &size, address + 8));
    assert_int_equal(base, address);
    assert_int_equal(size, 3 * MIB);
    CUpointer_attribute both[] = {CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                  CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
    pool = NULL;
    size = 0;
    assert_ok(cuPointerGetAttributes(2, both, (void *[]){&size, &pool}, address));
    assert_ptr_equal(pool, default_pool());
    assert_int_equal(size, 3 * MIB);
    assert_ok(cuMemFreeAsync(address, NULL));
}

TEST(a_pools_own_device_always_has_access)
{
    CUmemAccessDesc access = {pool_props(0).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemAccess_flags flags;
    assert_ok(cuMemPoolSetAccess(default_pool(), &access, 1));
    assert_ok(cuMemPoolGetAccess(&flags, default_pool(), &access.location));
    assert_int_equal(flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    access.flags = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    assert_result(cuMemPoolSetAccess(default_pool(), &access, 1), CUDA_ERROR_INVALID_DEVICE);
}

TEST(pool_memory_outlives_the_context_that_asked_for_it)
{
    CUcontext other;
    assert_ok(cuCtxCreate_v2(&other, 0, 0));
    struct kernels first = kernels_load();
    CUdeviceptr address = allocate_async(MIB, NULL);
    fill(address, 1024, 9, NULL);
    assert_ok(cuMemFreeAsync(allocate_async(MIB, NULL), NULL));
    assert_ok(cuStreamSynchronize(NULL));
    assert_ok(cuCtxDestroy_v2(other));
    kernels = first;
    check(address, 1024, 9, NULL);
    assert_ok(cuMemFreeAsync(address, NULL));
    assert_int_equal(take_errors(), 0);
}

TEST(managed_memory_cannot_be_freed_in_stream_order)
{
    CUdeviceptr address;
    assert_ok(cuMemAllocManaged(&address, MIB, CU_MEM_ATTACH_GLOBAL));
    assert_result(cuMemFreeAsync(address, NULL), CUDA_ERROR_NOT_SUPPORTED);
    assert_ok(cuMemFree_v2(address));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        /* First: after the others, driver 580 itself crashes in it. */
        cmocka_unit_test(pool_memory_outlives_the_context_that_asked_for_it),
        cmocka_unit_test(nothing_is_a_null_pointer_which_can_be_freed),
        cmocka_unit_test(a_second_free_is_invalid),
        cmocka_unit_test(without_a_context_allocation_says_so),
        cmocka_unit_test(a_stream_of_its_own_needs_no_current_context),
        cmocka_unit_test(small_allocations_are_aligned_to_512_bytes),
        cmocka_unit_test(neither_allocation_nor_any_free_waits),
        cmocka_unit_test(another_stream_does_not_get_memory_before_its_free_has_run),
        cmocka_unit_test(the_per_thread_flavour_frees_on_the_per_thread_stream),
        cmocka_unit_test(attributes_start_as_documented_and_read_back),
        cmocka_unit_test(
            the_figures_follow_use_and_a_reset_high_water_mark_starts_from_the_present),
        cmocka_unit_test(idle_memory_goes_back_above_the_threshold_and_on_trim),
        cmocka_unit_test(max_size_is_a_limit_on_what_is_in_use_at_once),
        cmocka_unit_test(the_current_pool_serves_until_it_is_destroyed_and_its_memory_outlives_it),
        cmocka_unit_test(the_default_pool_is_the_same_by_location),
        cmocka_unit_test(a_pointer_knows_its_pool_and_its_size),
        cmocka_unit_test(a_pools_own_device_always_has_access),
        cmocka_unit_test(managed_memory_cannot_be_freed_in_stream_order),
    };
    primary = gpu_start();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
