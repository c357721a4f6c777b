/* Reads results, and tells failures from the errors of healthy programs. */
#include "cli/traces/call_error.h"

#include "api/cuda_api.h"
#include "api/schema.h"
#include "cli/traces/enum_value.h"
#include "cli/util/json_member.h"

#include <string.h>

static struct enum_index *_Atomic results;

int error_named(const char *name)
{
    return enum_value_named(&results, own_schema.results, name);
}

int call_error(const json_t *call, const char *key)
{
    return enum_value_of(&results, own_schema.results, json_object_get(call, key));
}

int call_driver_error(const json_t *call)
{
    if (json_object_get(call, "attempts") && member_number(call, "attempts") == 0)
        return 0;
    return call_error(call, json_object_get(call, "driver_result") ? "driver_result" : "result");
}

bool is_routine_error(const char *symbol, int error)
{
    return error == CUDA_ERROR_NOT_READY || error == CUDA_ERROR_DEINITIALIZED ||
           (error == CUDA_ERROR_INVALID_CONTEXT && strncmp(symbol, "cuIpc", 5) != 0) ||
           (error == CUDA_ERROR_NOT_FOUND && strstr(symbol, "Get")) ||
           (error == CUDA_ERROR_NOT_PERMITTED && strcmp(symbol, "cuMemCreate") == 0) ||
           (error == CUDA_ERROR_INVALID_VALUE && strstr(symbol, "cuGetProcAddress"));
}
