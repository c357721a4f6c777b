/* Keys for the caches of what is known about an address in the program's code. */
#pragma once

#include "util/hash_word.h"

/* Part of each key. It is raised whenever an address may come to mean something else: before each
 * dlopen, for one, since a closed library's addresses may then go to another. */
extern _Atomic uint64_t call_sites_generation __attribute__((visibility("hidden")));

static inline uint64_t call_site_hash(const void *caller)
{
    return hash_mix(call_sites_generation << 47, (uintptr_t)caller);
}
