/* Looks names up in this build's table of enumerators. */
#include "cli/traces/enum_value.h"

#include "cli/util/containers.h"
#include "cli/util/xalloc.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct enum_index {
    int value;
    UT_hash_handle hh;
};

/* Several threads may build it at once. The first to finish has its own kept. */
static void fill_index(struct enum_index *_Atomic *shared, struct enumeration values)
{
    struct enum_index *entries = xcalloc(values.count, sizeof *entries);
    struct enum_index *index = NULL;
    for (unsigned i = 0; i < values.count; i++) {
        const struct enumerator *row = &own_schema.enumerators[values.first + i];
        const char *name = own_schema.names + row->name;
        struct enum_index *entry = &entries[i];
        entry->value = row->value;
        HASH_ADD_KEYPTR(hh, index, name, strlen(name), entry);
    }
    struct enum_index *none = NULL;
    if (index && atomic_compare_exchange_strong(shared, &none, index))
        return;
    HASH_CLEAR(hh, index);
    free(entries);
}

int enum_value_named(struct enum_index *_Atomic *index, struct enumeration values, const char *name)
{
    if (!*index)
        fill_index(index, values);
    const struct enum_index *table = *index;
    const struct enum_index *entry;
    HASH_FIND_STR(table, name, entry);
    return entry ? entry->value : -1;
}

int enum_value_of(struct enum_index *_Atomic *index, struct enumeration values,
                  const json_t *member)
{
    json_int_t number = json_integer_value(member);
    if (json_is_string(member))
        return enum_value_named(index, values, json_string_value(member));
    return number >= 0 && number <= UINT16_MAX ? (int)number : -1;
}
