/* cmocka, with the headers that it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Defines a test that has no use for cmocka's state. */
#define TEST(name) static void name(__attribute__((unused)) void **state)

#define assert_result(call, expected) assert_int_equal((int)(call), (int)(expected))
#define assert_ok(call) assert_result(call, 0)
