/* Chooses what counts. A number is compared only if its name makes it a size or a flag: others may
 * be descriptors, seeds, or handles that the headers declare as integers. */
#include "cli/diff/call_kind.h"

#include "api/cuda_api.h"
#include "api/traits.h"
#include "cli/traces/call_error.h"
#include "cli/util/json_member.h"
#include "cli/util/xalloc.h"

#include <stdlib.h>
#include <string.h>

#define NAME_OF_EVERY_RELEASE 200 /* bytes of a kernel's that each has kept */

static uint64_t hash_byte(uint64_t hash, char byte)
{
    return (hash ^ (unsigned char)byte) * UINT64_C(0x100000001b3);
}

uint64_t hash_text(uint64_t hash, const char *text, size_t length)
{
    hash = hash_byte(hash ^ hash >> 29, '\n');
    for (size_t i = 0; i < length; i++)
        hash = hash_byte(hash, text[i]);
    return hash;
}

static bool ends_with(const char *start, const char *end, const char *ending)
{
    size_t length = strlen(ending);
    return (size_t)(end - start) >= length && memcmp(end - length, ending, length) == 0;
}

static bool is_after_varying_key(const char *start, const char *colon)
{
    return ends_with(start, colon, "_ns\"") || ends_with(start, colon, "\"tid\"") ||
           ends_with(start, colon, "\"repeats\"") || ends_with(start, colon, "\"nth\"") ||
           ends_with(start, colon, "\"allocated_bytes\"") ||
           ends_with(start, colon, "\"handle_digest\"");
}

uint64_t call_line_hash(const char *text, size_t length)
{
    uint64_t hash = 1;
    const char *end = text + length;
    for (const char *at = text; at < end; at++) {
        hash = hash_byte(hash, *at);
        if (*at != ':' || end - at < 6)
            continue;
        bool is_address = memcmp(at + 1, "\"0x", 3) == 0 && at[4] != '0';
        if (is_address || is_after_varying_key(text, at))
            while (at + 1 < end && at[1] != ',' && at[1] != '}')
                at++;
    }
    return hash;
}

/* Not a copy's pitches and offsets, which are left unset where the driver ignores them. */
static bool is_size(const char *name)
{
    static const char *const words[] = {"size",   "byte",  "count", "width",
                                        "height", "depth", "dim",   "flags"};
    if (strncmp(name, "src", 3) == 0 || strncmp(name, "dst", 3) == 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasestr(name, words[i]))
            return true;
    return strcmp(name, "N") == 0;
}

static bool is_compared(const char *name, const json_t *value)
{
    const char *text = json_string_value(value);
    bool is_word = text && (*text < '0' || *text > '9');
    return is_word ||
           ((json_is_integer(value) || (text && strncmp(text, "0x", 2) != 0)) && is_size(name));
}

static void add_members(json_t *values, const char *prefix, json_t *object)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        if (!is_compared(name, value))
            continue;
        char *key = xasprintf("%s%s", prefix, name);
        json_object_set(values, key, value);
        free(key);
    }
}

static void add_arguments(json_t *values, json_t *call)
{
    enum function function = function_find(member_text(call, "fn"));
    if (function == FUNCTION_COUNT)
        return;
    const struct function_info *info = &function_table[function];
    for (unsigned i = 0; i < info->param_count; i++) {
        const struct param_info *param = &param_table[info->first_param + i];
        const char *name = own_schema.names + param->name;
        json_t *value = json_object_get(json_object_get(call, "args"), name);
        if (param->kind == PARAM_LAUNCH_CONFIG)
            add_members(values, "", value);
        else if (!param->output_size && is_compared(name, value))
            json_object_set(values, name, value);
    }
}

static void add_fields(json_t *values, json_t *call)
{
    const char *name;
    json_t *structs;
    json_object_foreach (json_object_get(call, "fields"), name, structs) {
        add_members(values, "", structs);
        size_t i;
        json_t *fields;
        json_array_foreach (structs, i, fields) {
            char *prefix = xasprintf("%s[%zu].", name, i);
            add_members(values, prefix, fields);
            free(prefix);
        }
    }
}

json_t *call_compared_values(json_t *call)
{
    json_t *values = json_object();
    add_arguments(values, call);
    add_fields(values, call);
    return values;
}

static uint64_t hash_values(uint64_t hash, void (*add)(json_t *values, json_t *call), json_t *call)
{
    json_t *values = json_object();
    add(values, call);
    char *text = json_dumps(values, JSON_COMPACT | JSON_SORT_KEYS);
    hash = hash_text(hash, text, text ? strlen(text) : 0);
    free(text);
    json_decref(values);
    return hash;
}

/* Frameworks keep pools of events and of pinned memory, which grow when a poll finds none idle. And
 * a runtime sets the context on whichever thread happens to need it. */
static bool is_upkeep(enum function function)
{
    static const char *const starts[] = {"cuEventCreate",    "cuEventDestroy",  "cuCtxSetCurrent",
                                         "cuCtxPushCurrent", "cuCtxPopCurrent", "cuGetExportTable"};
    for (size_t i = 0; i < COUNT_OF(starts) && function != FUNCTION_COUNT; i++)
        if (strncmp(function_name(function), starts[i], strlen(starts[i])) == 0)
            return true;
    return function_has(function, TRAIT_PINS_HOST_MEMORY | TRAIT_UNPINS_HOST_MEMORY);
}

static enum call_role find_role(const json_t *call, enum function function, int error)
{
    bool is_question =
        function_has(function, TRAIT_GETTER | TRAIT_POLLS) || !json_object_get(call, "t_ns") ||
        (function != FUNCTION_COUNT && function_table[function].family == FAMILY_cuGetProcAddress);
    if (json_object_get(call, "in_flight"))
        return ROLE_IN_FLIGHT;
    if (error == CUDA_ERROR_NOT_READY)
        return ROLE_NOT_READY;
    if (error == CUDA_ERROR_DEINITIALIZED ||
        (is_question && (error == 0 || (error == CUDA_ERROR_INVALID_CONTEXT &&
                                        !function_has(function, TRAIT_FINDS_KERNEL)))))
        return ROLE_QUESTION;
    return error == 0 && is_upkeep(function) ? ROLE_UPKEEP : ROLE_COMPARED;
}

struct call_kind call_kind_of(json_t *call)
{
    const char *symbol = member_text(call, "fn");
    const char *kernel = member_text(call, "kernel");
    enum function function = function_find(symbol);
    int errors[] = {call_driver_error(call), call_error(call, "result")};
    struct call_kind kind = {.family = hash_text(0, symbol, strcspn(symbol, "_")),
                             .error = errors[0] ? errors[0] : errors[1],
                             .is_work = function_has(function, TRAIT_QUEUES_WORK)};
    kind.role = find_role(call, function, kind.error);
    kind.request = hash_text(hash_values(kind.family, add_arguments, call), kernel,
                             strnlen(kernel, NAME_OF_EVERY_RELEASE));
    kind.detail = hash_text(hash_values(0, add_fields, call), kernel, strlen(kernel));
    errors[0] = kind.error;
    kind.outcome = hash_text(kind.role == ROLE_IN_FLIGHT, (const char *)errors, sizeof errors);
    kind.may_follow_poll =
        kind.error == 0 && function_has(function, TRAIT_ALLOCATES | TRAIT_SYNCHRONIZES);
    return kind;
}
