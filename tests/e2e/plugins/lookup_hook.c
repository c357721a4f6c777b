/* Another preload that hooks dlsym, in the way that overlays do: it has one name of its own, and
 * finds the next dlsym by version. */
#include <dlfcn.h>
#include <stdbool.h>

static int answer_for_itself(int *version)
{
    *version = 77;
    return 0;
}

/* Not strcmp: a sanitizer looks that up through here. */
static bool is_own_name(const char *name)
{
    for (const char *own = "cuHooked"; *own == *name; own++, name++)
        if (!*own)
            return true;
    return false;
}

void *dlsym(void *handle, const char *name)
{
    if (is_own_name(name))
        return (void *)answer_for_itself;
    void *(*next)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    if (!next)
        next = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
    return next(handle, name);
}
