/* Traits, roles and named arguments. Each call is packed by the generated code that the shim uses.
 */
#include "api/traits.h"
#include "api/args.h"
#include "generated/routes.h"
#include "support/testing.h"

static struct arguments latest;

static CUresult keep(enum function function, const uint64_t *args, invoker invoke)
{
    (void)invoke;
    latest = arguments_copy(function, args);
    return CUDA_SUCCESS;
}

#define CALL(name, ...) route_##name(keep, ##__VA_ARGS__)
#define IS_OF_TYPE(value, type) __builtin_types_compatible_p(__typeof__(value), type)

static struct arguments *const call = &latest;
static const CUstream stream = (CUstream)0x5000; /* NOLINT(misc-misplaced-const) */

TEST(an_argument_has_its_own_type)
{
    CALL(cuMemMap, 0x7000, 5 * GIB, 3, 77, 0);
    assert_int_equal(ARG(call, cuMemMap, ptr), 0x7000);
    assert_int_equal(ARG(call, cuMemMap, size), 5 * GIB);
    assert_int_equal(ARG(call, cuMemMap, handle), 77);
    CALL(cuParamSetf, NULL, -4, 1.5F);
    assert_true(ARG(call, cuParamSetf, offset) == -4);
    assert_true(ARG(call, cuParamSetf, value) == 1.5F);
    assert_true(IS_OF_TYPE(ARG(call, cuIpcOpenMemHandle, handle), const CUipcMemHandle *));
    assert_true(IS_OF_TYPE(ARG(call, any, stream), CUstream));
    assert_true(IS_OF_TYPE(OUTPUT(call, cuCtxCreate, pctx), CUcontext));
    /* Its width depends on the version, so it cannot be followed by hand. */
    assert_true(IS_OF_TYPE(ARG(call, cuMemAlloc, dptr), void *));
}

TEST(a_name_follows_its_parameter_across_versions)
{
    CALL(cuCtxCreate_v2, NULL, 4, 1);
    assert_int_equal(ARG(call, cuCtxCreate, flags), 4);
    assert_int_equal(ARG(call, cuCtxCreate, dev), 1);
    assert_false(HAS_ARG(call, cuCtxCreate, numParams));
    assert_int_equal(ARG(call, cuCtxCreate, numParams), 0);
    CALL(cuCtxCreate_v3, NULL, NULL, 9, 4, 2);
    assert_int_equal(ARG(call, cuCtxCreate, flags), 4);
    assert_int_equal(ARG(call, cuCtxCreate, dev), 2);
    assert_int_equal(ARG(call, cuCtxCreate, numParams), 9);
}

TEST(a_parameter_spelled_in_two_ways_has_one_name_and_keeps_both_keys)
{
    CALL(cuGraphLaunch, (CUgraphExec)8, stream);
    assert_ptr_equal(ARG(call, cuGraphLaunch, hGraphExec), 8);
    assert_string_equal(PARAM_KEY(FN_cuGraphLaunch, any, executable), "hGraph");
    assert_string_equal(PARAM_KEY(FN_cuGraphLaunch_ptsz, any, executable), "hGraphExec");
}

TEST(a_descriptor_of_an_older_layout_is_not_handed_out)
{
    CUDA_ARRAY_DESCRIPTOR_v1 old = {0};
    CUDA_ARRAY_DESCRIPTOR new = {0};
    CALL(cuArrayCreate, NULL, &old);
    assert_null(ARG(call, cuArrayCreate, pAllocateArray));
    CALL(cuArrayCreate_v2, NULL, &new);
    assert_ptr_equal(ARG(call, cuArrayCreate, pAllocateArray), &new);
}

TEST(an_output_is_read_and_set_at_the_width_of_its_version)
{
    unsigned narrow[2] = {0, 0xdead};
    CALL(cuMemAlloc, narrow, 16);
    SET_OUTPUT(call, cuMemAlloc, dptr, 0x100002000);
    assert_int_equal(narrow[0], 0x2000);
    assert_int_equal(narrow[1], 0xdead);
    assert_int_equal(OUTPUT(call, any, result), 0x2000);
    assert_int_equal(OUTPUT_WIDTH(call, any, result), 4);

    CUdeviceptr wide = 0;
    CALL(cuMemAlloc_v2, &wide, 16);
    SET_OUTPUT(call, any, result, 0x100002000);
    assert_int_equal(wide, 0x100002000);
    assert_int_equal(OUTPUT(call, cuMemAlloc, dptr), 0x100002000);
}

TEST(a_null_or_absent_output_is_left_alone)
{
    CALL(cuMemAlloc_v2, NULL, 16);
    SET_OUTPUT(call, cuMemAlloc, dptr, 1);
    assert_int_equal(OUTPUT(call, cuMemAlloc, dptr), 0);
    CALL(cuMemFree_v2, 0x7000);
    SET_OUTPUT(call, any, result, 1);
    assert_int_equal(OUTPUT(call, any, result), 0);
    assert_int_equal(OUTPUT_WIDTH(call, any, result), 0);
}

static CUresult check_advice(CUdeviceptr address, size_t count, CUmem_advise advice,
                             CUmemLocation location)
{
    assert_int_equal(address, 0x7000);
    assert_int_equal(count, 5 * GIB);
    assert_int_equal(advice, CU_MEM_ADVISE_SET_ACCESSED_BY);
    assert_int_equal(location.type, CU_MEM_LOCATION_TYPE_HOST_NUMA);
    assert_int_equal(location.id, 3);
    return CUDA_ERROR_UNKNOWN;
}

TEST(a_changed_argument_reaches_the_driver)
{
    CUmemLocation node = {.type = CU_MEM_LOCATION_TYPE_HOST_NUMA, .id = 3};
    CALL(cuMemAdvise_v2, 0x7000, 1, CU_MEM_ADVISE_SET_ACCESSED_BY, (CUmemLocation){0});
    SET_ARG(call, any, size, 5 * GIB);
    SET_ARG(call, cuMemAdvise, location, node);
    SET_ARG(call, cuMemAdvise, device, 1);
    assert_result(invoke_cuMemAdvise_v2(check_advice, call->args), CUDA_ERROR_UNKNOWN);
}

TEST(a_role_is_found_in_any_family)
{
    CALL(cuMemAllocFromPoolAsync_ptsz, NULL, 64, (CUmemoryPool)8, stream);
    assert_int_equal(ARG(call, any, size), 64);
    assert_ptr_equal(ARG(call, any, pool), 8);
    assert_false(HAS_ARG(call, any, device));
    CALL(cuGraphAddChildGraphNode, NULL, (CUgraph)1, NULL, 0, (CUgraph)2);
    assert_ptr_equal(ARG(call, any, graph), 2);
    CALL(cuCtxSynchronize);
    assert_null(ARG(call, any, context));
}

TEST(the_stream_is_found_wherever_it_is)
{
    CALL(cuMemFreeAsync, 0, stream);
    assert_ptr_equal(args_stream(call->function, call->args), stream);
    CALL(cuLaunchKernelEx, &(CUlaunchConfig){.hStream = stream}, NULL, NULL, NULL);
    assert_ptr_equal(args_stream(call->function, call->args), stream);
    CALL(cuLaunchKernelEx_ptsz, NULL, NULL, NULL, NULL);
    assert_ptr_equal(args_stream(call->function, call->args), CU_STREAM_PER_THREAD);
    CALL(cuMemcpy, 0, 0, 0);
    assert_ptr_equal(args_stream(call->function, call->args), CU_STREAM_LEGACY);
}

static void assert_location(CUmemLocationType type, int id)
{
    CUmemLocation location = args_location(call->function, call->args);
    assert_int_equal(location.type, type);
    assert_int_equal(location.id, id);
}

TEST(the_location_is_found_in_each_of_its_forms)
{
    CUmemLocation third = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 2};
    CALL(cuMemPrefetchAsync, 0, 0, 1, NULL);
    assert_location(CU_MEM_LOCATION_TYPE_DEVICE, 1);
    CALL(cuMemPrefetchAsync, 0, 0, CU_DEVICE_CPU, NULL);
    assert_location(CU_MEM_LOCATION_TYPE_HOST, 0);
    CALL(cuMemPrefetchAsync_v2, 0, 0, third, 0, NULL);
    assert_location(CU_MEM_LOCATION_TYPE_DEVICE, 2);
    CALL(cuMemPoolGetAccess, NULL, NULL, &third);
    assert_location(CU_MEM_LOCATION_TYPE_DEVICE, 2);
    CALL(cuMemCreate, NULL, 0, &(CUmemAllocationProp){.location = third}, 0);
    assert_location(CU_MEM_LOCATION_TYPE_DEVICE, 2);
    CALL(cuMemPoolCreate, NULL, &(CUmemPoolProps){.location = third});
    assert_location(CU_MEM_LOCATION_TYPE_DEVICE, 2);
    CALL(cuMemCreate, NULL, 0, NULL, 0);
    assert_location(CU_MEM_LOCATION_TYPE_INVALID, 0);
}

TEST(a_name_from_a_trace_gives_traits_and_keys)
{
    enum function function = function_find("cuMemAllocAsync_ptsz");
    assert_true(function_has_all(function, TRAIT_ALLOCATES | TRAIT_POOL_MEMORY));
    assert_true(function_has(function, TRAIT_ALLOCATES | TRAIT_FREES));
    assert_false(function_has_all(function, TRAIT_ALLOCATES | TRAIT_FREES));
    assert_string_equal(PARAM_KEY(function, any, result), "dptr");
    assert_string_equal(PARAM_KEY(function, any, size), "bytesize");
    function = function_find("cuNoSuchThing");
    assert_false(function_has(function, UINT64_MAX));
    assert_null(PARAM_KEY(function, any, size));
}

TEST(a_key_outlives_a_renaming_in_the_headers)
{
    assert_string_equal(
        PARAM_KEY(FN_cuDevSmResourceSplitByCount, cuDevSmResourceSplitByCount, useFlags),
        "useFlags");
}

TEST(whatever_can_leave_a_stream_busy_queues_work)
{
    const enum function busy[] = {
        FN_cuGraphicsMapResources,      FN_cuGLUnmapBufferObject,
        FN_cuStreamAttachMemAsync_ptsz, FN_cuGraphInstantiateWithParams,
        FN_cuMemsetD8_v2_ptds,          FN_cuEGLStreamProducerReturnFrame};
    for (size_t i = 0; i < COUNT_OF(busy); i++)
        assert_true(function_has(busy[i], TRAIT_QUEUES_WORK));
    assert_false(function_has(FN_cuEventRecord, TRAIT_QUEUES_WORK));
    assert_true(function_has(FN_cuLaunchCooperativeKernelMultiDevice, TRAIT_ANY_STREAM));
}

#define HAS(role) (PARAM_INDEX(function, any, role) >= 0)
#define IMPLIES(traits, condition)                                                                 \
    if (function_has(function, traits) && !(condition))                                            \
    fail_msg("%s has %s without %s", function_name(function), #traits, #condition)

TEST(each_trait_comes_with_what_its_users_read)
{
    const uint64_t kinds = TRAIT_PLAIN_MEMORY | TRAIT_MANAGED_MEMORY | TRAIT_POOL_MEMORY |
                           TRAIT_PHYSICAL_MEMORY | TRAIT_ARRAY_MEMORY;
    for (enum function function = 0; function < FUNCTION_COUNT; function++) {
        uint64_t traits = function_traits[function];
        IMPLIES(TRAIT_ALLOCATES | TRAIT_FREES, __builtin_popcountll(traits & kinds) == 1);
        IMPLIES(TRAIT_ALLOCATES | TRAIT_RETAINS_MEMORY | TRAIT_GIVES_POOL, HAS(result));
        IMPLIES(TRAIT_FINDS_KERNEL | TRAIT_MAKES_STREAM | TRAIT_INSTANTIATES, HAS(result));
        IMPLIES(TRAIT_FREES, HAS(address) != HAS(handle));
        IMPLIES(TRAIT_MAPS | TRAIT_UNMAPS | TRAIT_HINT, HAS(address) && HAS(size));
        IMPLIES(TRAIT_PINS_HOST_MEMORY, HAS(size) && HAS(result) != HAS(address));
        IMPLIES(TRAIT_MAKES_CONTEXT, HAS(result) && HAS(device));
        IMPLIES(TRAIT_ENDS_CONTEXT, traits & TRAIT_PRIMARY_CONTEXT ? HAS(device) : HAS(context));
        IMPLIES(TRAIT_DEFAULT_POOL | TRAIT_CURRENT_POOL, HAS(device) || HAS(location_pointer));
        IMPLIES(TRAIT_LEGACY_GL, HAS(buffer));
        IMPLIES(TRAIT_LAUNCHES | TRAIT_COPIES | TRAIT_ANY_STREAM, traits & TRAIT_QUEUES_WORK);
        IMPLIES(TRAIT_GETTER, !(traits & TRAIT_QUEUES_WORK));
        /* Finding a kernel may load it, which takes memory. */
        IMPLIES(TRAIT_GETTER, !(traits & TRAIT_REPEATABLE) || traits & TRAIT_FINDS_KERNEL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_argument_has_its_own_type),
        cmocka_unit_test(a_name_follows_its_parameter_across_versions),
        cmocka_unit_test(a_parameter_spelled_in_two_ways_has_one_name_and_keeps_both_keys),
        cmocka_unit_test(a_descriptor_of_an_older_layout_is_not_handed_out),
        cmocka_unit_test(an_output_is_read_and_set_at_the_width_of_its_version),
        cmocka_unit_test(a_null_or_absent_output_is_left_alone),
        cmocka_unit_test(a_changed_argument_reaches_the_driver),
        cmocka_unit_test(a_role_is_found_in_any_family),
        cmocka_unit_test(the_stream_is_found_wherever_it_is),
        cmocka_unit_test(the_location_is_found_in_each_of_its_forms),
        cmocka_unit_test(a_name_from_a_trace_gives_traits_and_keys),
        cmocka_unit_test(a_key_outlives_a_renaming_in_the_headers),
        cmocka_unit_test(whatever_can_leave_a_stream_busy_queues_work),
        cmocka_unit_test(each_trait_comes_with_what_its_users_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
