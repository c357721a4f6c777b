/* Another preload that hooks dlsym, in the way that overlays do: it has one name of its own, and
 * finds the next dlsym by version. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static int answer_for_itself(int *version)
{
    *version = 77;
    return 0;
}

void *dlsym(void *handle, const char *name)
{
    if (strcmp(name, "cuHooked") == 0)
        return (void *)answer_for_itself;
    void *(*next)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    if (!next)
        next = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
    return next(handle, name);
}
