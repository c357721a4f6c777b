/* The failures that can be had for real. Each needs a process whose driver has not started. */
#include "support/child.h"
#include "support/gpu.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

CHILD_TEST(under_an_address_limit_pools_are_out_of_memory_and_plain_memory_works)
{
    limit_address_space(32 * GIB);
    gpu_start();
    CUdeviceptr address;
    CUmemoryPool pool;
    CUmemPoolProps uncapped = pool_props(0);
    CUmemPoolProps capped = pool_props(4 * GIB);
    int has_pools = 0;
    EXPECT(cuDeviceGetAttribute(&has_pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 0), 0);
    EXPECT(has_pools, 1);
    EXPECT(cuMemAllocAsync(&address, MIB, NULL), 2);
    EXPECT(cuDeviceGetDefaultMemPool(&pool, 0), 2);
    EXPECT(cuDeviceGetMemPool(&pool, 0), 2);
    EXPECT(cuMemPoolCreate(&pool, &uncapped), 2);
    EXPECT(cuMemAlloc_v2(&address, 32 * GIB), 2);
    EXPECT(cuMemAddressReserve(&address, 64 * GIB, 0, 0, 0), 2);
    EXPECT(cuMemAlloc_v2(&address, GIB), 0);
    EXPECT(cuMemFreeAsync(address, NULL), 2);
    EXPECT(cuMemPoolCreate(&pool, &capped), 0);
    EXPECT(cuMemAllocFromPoolAsync(&address, MIB, pool, NULL), 0);

    CUstream stream = new_stream();
    CUgraph graph;
    EXPECT(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), 0);
    EXPECT(cuMemAllocAsync(&address, MIB, stream), 2);
    EXPECT(cuStreamEndCapture(stream, &graph), 0);
}

CHILD_TEST(under_a_tight_address_limit_start_up_fails_until_it_is_raised)
{
    limit_address_space(8 * GIB);
    EXPECT(cuInit(0), 2);
    limit_address_space(64 * GIB);
    EXPECT(cuInit(0), 0);
}

CHILD_TEST(without_a_gl_context_the_gl_calls_fail_and_leave_no_context)
{
    CUcontext context;
    CUgraphicsResource resource;
    unsigned count;
    CUdevice device;
    unsetenv("DISPLAY");
    EXPECT(cuInit(0), 0);
    EXPECT(cuGLCtxCreate_v2(&context, 0, 0), 304);
    EXPECT(cuCtxGetCurrent(&context), 0);
    EXPECT(context == NULL, true);
    gpu_start();
    EXPECT(cuGLInit(), 304);
    EXPECT(cuGLGetDevices_v2(&count, &device, 1, CU_GL_DEVICE_LIST_ALL), 304);
    EXPECT(cuGraphicsGLRegisterBuffer(&resource, 1, 0), 304);
}

CHILD_TEST(with_twelve_descriptors_there_is_no_device)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){12, 12});
    EXPECT(cuInit(0), 100);
    EXPECT(errno, EMFILE);
}

CHILD_TEST(an_empty_list_of_visible_devices_hides_them)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    EXPECT(cuInit(0), 100);
}

CHILD_TEST(a_device_that_is_listed_twice_is_invalid)
{
    setenv("CUDA_VISIBLE_DEVICES", "0,0", 1);
    EXPECT(cuInit(0), 101);
}

CHILD_TEST(ptx_from_the_future_is_refused)
{
    CUmodule module;
    gpu_start();
    EXPECT(cuModuleLoadData(&module, FUTURE_PTX), 222);
}

CHILD_TEST(with_twenty_four_descriptors_there_is_no_context)
{
    CUcontext context;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){24, 24});
    EXPECT(cuInit(0), 0);
    EXPECT(cuDevicePrimaryCtxRetain(&context, 0), 304);
    EXPECT(errno, EMFILE);
}

static void find_driver_unusable(void)
{
    CUdeviceptr address;
    EXPECT(cuInit(0), 3);
    EXPECT(cuMemAlloc_v2(&address, MIB), 3);
}

CHILD_TEST(a_child_forked_after_start_up_has_no_driver)
{
    EXPECT(cuInit(0), 0);
    EXPECT(child_finish(child_start(find_driver_unusable)), 0);
}

static int channel[2];

static void hold_the_card(void)
{
    CUdeviceptr fillers[MOST_FILLERS];
    gpu_start();
    fill_card(fillers, 16 * MIB);
    EXPECT(write(channel[1], "", 1), 1);
    pause();
}

CHILD_TEST(a_full_card_has_no_room_for_a_context_until_its_holder_is_killed)
{
    CUcontext context;
    char ready;
    EXPECT(pipe(channel), 0);
    pid_t holder = child_start(hold_the_card);
    close(channel[1]);
    EXPECT(read(channel[0], &ready, 1), 1);
    EXPECT(cuInit(0), 0);
    EXPECT(cuDevicePrimaryCtxRetain(&context, 0), 2);
    kill(holder, SIGKILL);
    child_finish(holder);
    EXPECT(cuDevicePrimaryCtxRetain(&context, 0), 0);
}

static void open_and_check(void)
{
    CUipcMemHandle handle;
    CUdeviceptr address;
    gpu_start();
    EXPECT(read(channel[0], &handle, sizeof handle), sizeof handle);
    EXPECT(cuIpcOpenMemHandle_v2(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS), 0);
    check(address, 2048, 11, NULL);
    EXPECT(take_errors(), 0);
}

CHILD_TEST(a_handle_taken_inside_an_allocation_opens_at_its_base)
{
    CUipcMemHandle handle;
    CUdeviceptr address;
    EXPECT(pipe(channel), 0);
    pid_t peer = child_start(open_and_check);
    gpu_start();
    EXPECT(cuMemAlloc_v2(&address, 4 * MIB), 0);
    fill(address, 2048, 11, NULL);
    EXPECT(take_errors(), 0);
    EXPECT(cuIpcGetMemHandle(&handle, address + 4096), 0);
    EXPECT(write(channel[1], &handle, sizeof handle), sizeof handle);
    EXPECT(child_finish(peer), 0);
}

CHILD_TEST(a_use_after_free_is_an_illegal_address_and_stays_one)
{
    CUdeviceptr address;
    gpu_start();
    EXPECT(cuMemAlloc_v2(&address, 64 * MIB), 0);
    EXPECT(cuMemFree_v2(address), 0);
    fill(address, 1024, 0, NULL);
    EXPECT(cuCtxSynchronize(), 700);
    EXPECT(cuMemAlloc_v2(&address, MIB), 700);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(under_an_address_limit_pools_are_out_of_memory_and_plain_memory_works),
        cmocka_unit_test(under_a_tight_address_limit_start_up_fails_until_it_is_raised),
        cmocka_unit_test(without_a_gl_context_the_gl_calls_fail_and_leave_no_context),
        cmocka_unit_test(with_twelve_descriptors_there_is_no_device),
        cmocka_unit_test(an_empty_list_of_visible_devices_hides_them),
        cmocka_unit_test(a_device_that_is_listed_twice_is_invalid),
        cmocka_unit_test(ptx_from_the_future_is_refused),
        cmocka_unit_test(with_twenty_four_descriptors_there_is_no_context),
        cmocka_unit_test(a_child_forked_after_start_up_has_no_driver),
        cmocka_unit_test(a_full_card_has_no_room_for_a_context_until_its_holder_is_killed),
        cmocka_unit_test(a_handle_taken_inside_an_allocation_opens_at_its_base),
        cmocka_unit_test(a_use_after_free_is_an_illegal_address_and_stays_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
