/* Finds the next dlsym and dlopen, once. Built without sanitizers, which call dlsym as they start.
 */
#include "hook/loader/next_dl.h"

#include "machine/elf.h"

#include <stdatomic.h>

static void *find_next_once(_Atomic(void *) *cache, const char *name)
{
    if (!*cache)
        *cache = elf_find_next(name, true);
    return elf_find_in_libc_once(cache, name); /* if the shim was loaded after libc */
}

dlsym_function next_dlsym(void)
{
    static _Atomic(void *) cache;
    return (dlsym_function)find_next_once(&cache, "dlsym");
}

dlvsym_function next_dlvsym(void)
{
    static _Atomic(void *) cache;
    return (dlvsym_function)find_next_once(&cache, "dlvsym");
}

dlopen_function next_dlopen(void)
{
    static _Atomic(void *) cache;
    return (dlopen_function)find_next_once(&cache, "dlopen");
}
