/* Switches over the rows, since a table of pointers would be relocated in every process. */
#include "api/results.h"

#include "api/traits.h"

#include <string.h>

/* NOLINTBEGIN(bugprone-branch-clone): rows may share their words. */
const char *result_meaning(int result)
{
    switch (result) {
#define NO_FAILURE(number, name, reason) RESULT(number, name, reason, "")
#define RESULT(number, name, meaning, advice)                                                      \
    case number:                                                                                   \
        return meaning;
#include "api/result_rows.h"
#undef RESULT
#undef NO_FAILURE
    default:
        return "this code is newer than cudafix";
    }
}

const char *result_advice(int result)
{
    switch (result) {
    case CUDA_ERROR_DEINITIALIZED:
        return "Have the program stop its threads and free its GPU objects before it exits, not in "
               "the destructors of globals.";
#define NO_FAILURE(number, name, reason)
#define RESULT(number, name, meaning, advice)                                                      \
    case number:                                                                                   \
        return advice;
#include "api/result_rows.h"
#undef RESULT
    default:
        return "Look the number up under CUresult in NVIDIA's driver API reference.";
    }
}

#undef NO_FAILURE

static bool is_never_a_failure(int result)
{
    switch (result) {
#define RESULT(number, name, meaning, advice)
#define NO_FAILURE(number, name, reason) case number:
#include "api/result_rows.h"
        return true;
    default:
        return false;
    }
}
/* NOLINTEND(bugprone-branch-clone) */

bool function_only_asks(enum function function)
{
    return function_has(function, TRAIT_GETTER) && !function_has(function, TRAIT_FINDS_KERNEL);
}

bool function_tidies_up(enum function function)
{
    static const char verbs[][12] = {"Free",  "Destroy",    "Unload",     "Release",
                                     "Unmap", "Unregister", "PopCurrent", "Close"};
    for (size_t i = 0; function < FUNCTION_COUNT && i < COUNT_OF(verbs); i++)
        if (strstr(function_name(function), verbs[i]))
            return true;
    return false;
}

bool function_ends_runtime(enum function function)
{
    enum family family = function < FUNCTION_COUNT ? function_table[function].family : FAMILY_COUNT;
    return family == FAMILY_cuLibraryUnload || family == FAMILY_cuModuleUnload ||
           family == FAMILY_cuDevicePrimaryCtxRelease;
}

/* Programs ask these whether the driver knows a name, a pointer or an attribute. */
static bool is_inquiry(enum family family)
{
    return family == FAMILY_cuGetProcAddress || family == FAMILY_cuGetExportTable ||
           family == FAMILY_cuPointerGetAttribute || family == FAMILY_cuPointerGetAttributes ||
           family == FAMILY_cuMemGetAddressRange || family == FAMILY_cuMemHostGetFlags ||
           family == FAMILY_cuMemHostGetDevicePointer ||
           family == FAMILY_cuMemRetainAllocationHandle || family == FAMILY_cuDeviceGetAttribute;
}

bool result_is_no_failure(enum function function, int result)
{
    if (function >= FUNCTION_COUNT)
        return is_never_a_failure(result);
    enum family family = function_table[function].family;
    bool asks_for_context = family == FAMILY_cuCtxGetCurrent || family == FAMILY_cuCtxGetDevice;
    switch (result) {
    case CUDA_ERROR_NOT_READY:
        return function_has(function, TRAIT_POLLS);
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_NOT_FOUND:
        return is_inquiry(family);
    case CUDA_ERROR_NOT_INITIALIZED:
        return is_inquiry(family) || asks_for_context || function_tidies_up(function);
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
        return (function_only_asks(function) && family != FAMILY_cuMemGetInfo) ||
               function_tidies_up(function);
    default:
        return is_never_a_failure(result);
    }
}
