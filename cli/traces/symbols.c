/* A small cache in front of the table of functions. */
#include "cli/traces/symbols.h"

#include "api/results.h"

#include <string.h>

const struct symbol *symbol_find(const char *name, size_t length)
{
    static _Thread_local struct symbol known[256];
    length = least(length, sizeof known->name - 1);
    size_t hash = 37 * length + 5 * (size_t)(unsigned char)name[length / 2] +
                  (unsigned char)name[length * 3 / 4];
    struct symbol *symbol = &known[hash % COUNT_OF(known)];
    if (symbol->name[length] == '\0' && memcmp(symbol->name, name, length) == 0)
        return symbol;
    *symbol = (struct symbol){0};
    memcpy(symbol->name, name, length);
    enum function function = function_find(symbol->name);
    symbol->is_work = function_has(function, WORK_TRAITS);
    symbol->launches = function_has(function, TRAIT_LAUNCHES);
    symbol->synchronizes = strstr(symbol->name, "Synchronize") != NULL;
    symbol->makes_context = function_has(function, TRAIT_MAKES_CONTEXT);
    symbol->is_noise = strstr(symbol->name, "Unload") || strstr(symbol->name, "ProcAddress");
    symbol->is_reading = strcmp(symbol->name, "cuMemGetInfo_v2") == 0 ||
                         strcmp(symbol->name, "cuDeviceGetAttribute") == 0;
    return symbol;
}
