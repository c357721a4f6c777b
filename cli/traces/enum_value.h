/* The number behind an enumerator's name in a trace. */
#pragma once

#include "api/schema.h"

#include <jansson.h>

/* One enumeration's names. Start with NULL: the first look-up fills it, and it is never freed. */
struct enum_index;

/* -1 for a name that this build does not have among VALUES. */
int enum_value_named(struct enum_index *_Atomic *index, struct enumeration values,
                     const char *name);

/* The same for a member, which is a number where the trace's writer had no name. */
int enum_value_of(struct enum_index *_Atomic *index, struct enumeration values,
                  const json_t *member);
