/* What libFuzzer calls, and what its targets share. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define INSIST(condition) ((condition) ? (void)0 : __builtin_trap())
