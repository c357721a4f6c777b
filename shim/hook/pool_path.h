/* cuMemAllocAsync and cuMemFreeAsync on a healthy pool of the driver's take 400 ns each, and the
 * steps of dispatch that find nothing to do would add half as much again. These take only the
 * steps that such a call needs. They stand in for dispatch, and hand any other call to it. */
#pragma once

#include "api/arg_word.h"
#include "api/schema.h"

CUresult pool_path_allocate(enum function function, const uint64_t *args, invoker invoke,
                            const void *caller);
CUresult pool_path_free(enum function function, const uint64_t *args, invoker invoke,
                        const void *caller);
