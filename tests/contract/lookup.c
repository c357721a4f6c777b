/* How the driver's functions are found. */
#include "support/gpu.h"
#include "support/testing.h"

#include <dlfcn.h>

static void *exported(const char *symbol)
{
    void *address = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), symbol);
    assert_non_null(address);
    return address;
}

static void *looked_up(const char *name, int version, cuuint64_t flags)
{
    void *address = &address;
    assert_ok(cuGetProcAddress_v2(name, &address, version, flags, NULL));
    return address;
}

TEST(a_look_up_gives_the_exported_address_before_and_after_init)
{
    assert_ptr_equal(looked_up("cuMemAlloc", 12000, 0), exported("cuMemAlloc_v2"));
    assert_ok(cuInit(0));
    assert_ptr_equal(looked_up("cuMemAlloc", 12000, 0), exported("cuMemAlloc_v2"));
}

TEST(the_version_chooses_the_signature)
{
    assert_ptr_equal(looked_up("cuCtxCreate", 11030, 0), exported("cuCtxCreate_v2"));
    assert_ptr_equal(looked_up("cuCtxCreate", 12000, 0), exported("cuCtxCreate_v3"));
    assert_ptr_equal(looked_up("cuCtxCreate", 13000, 0), exported("cuCtxCreate_v4"));
    assert_ptr_equal(looked_up("cuGetProcAddress", 11030, 0), exported("cuGetProcAddress"));
    assert_ptr_equal(looked_up("cuGetProcAddress", 12000, 0), exported("cuGetProcAddress_v2"));
}

TEST(flag_two_chooses_the_per_thread_flavour)
{
    assert_ptr_equal(looked_up("cuMemAllocAsync", 12000, 0), exported("cuMemAllocAsync"));
    assert_ptr_equal(looked_up("cuMemAllocAsync", 12000, 2), exported("cuMemAllocAsync_ptsz"));
}

TEST(what_is_not_there_is_success_and_null)
{
    assert_null(looked_up("cuNoSuchThing", 12000, 0));
    assert_null(looked_up("", 12000, 0));
    assert_null(looked_up("cuMemAlloc_v2", 12000, 0));
    assert_null(looked_up("cuMemAllocAsync", 10000, 0));
}

TEST(the_first_version_fails_instead)
{
    void *address;
    assert_result(cuGetProcAddress("cuNoSuchThing", &address, 12000, 0), CUDA_ERROR_NOT_FOUND);
}

TEST(a_version_newer_than_the_driver_is_invalid)
{
    void *address;
    assert_result(cuGetProcAddress_v2("cuInit", &address, 99000, 0, NULL),
                  CUDA_ERROR_INVALID_VALUE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_look_up_gives_the_exported_address_before_and_after_init),
        cmocka_unit_test(the_version_chooses_the_signature),
        cmocka_unit_test(flag_two_chooses_the_per_thread_flavour),
        cmocka_unit_test(what_is_not_there_is_success_and_null),
        cmocka_unit_test(the_first_version_fails_instead),
        cmocka_unit_test(a_version_newer_than_the_driver_is_invalid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
