/* What a CUresult means where nothing else is known, and which ones are no failure. */
#pragma once

#include "api/cuda_api.h"
#include "api/schema.h"
#include "api/traits.h"

/* Newer than the oldest supported headers. */
#define CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER ((CUresult)36)
#define CUDA_ERROR_CONTAINED ((CUresult)226)
#define CUDA_ERROR_INSUFFICIENT_LOADER_VERSION ((CUresult)227)
#define CUDA_ERROR_TENSOR_MEMORY_LEAK ((CUresult)721)
#define CUDA_ERROR_FABRIC_NOT_READY ((CUresult)919)

/* Not frees, synchronizations or events, which a program also gets through on its way out. */
#define WORK_TRAITS (TRAIT_LAUNCHES | TRAIT_COPIES | TRAIT_ALLOCATES)

/* A clause without its full stop, and whole sentences. Neither is ever NULL. */
const char *result_meaning(int result);
const char *result_advice(int result);

/* Whether RESULT is only how FUNCTION says no to a question, or a call that came too late. */
bool result_is_no_failure(enum function function, int result);

/* Whether the CUDA runtime calls FUNCTION at every exit. */
bool function_ends_runtime(enum function function);

/* A getter, other than one that loads the kernel that the program is about to launch. */
bool function_only_asks(enum function function);

/* Whether FUNCTION gives something back. A program that is failing already makes such calls. */
bool function_tidies_up(enum function function);
