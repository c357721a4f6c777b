/* The dlopen hook, which has business with deep-bound loads, and with those of the driver and its
 * companions. */
#include "driver/library.h"
#include "fix/libcuda/choice.h"
#include "fix/libcuda/name.h"
#include "hook/loader/deepbind.h"
#include "hook/loader/next_dl.h"
#include "hook/loader/replaced_driver.h"
#include "machine/call_sites.h"
#include "util/lock.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* From route_dlopen to the function that it chose, which releases it. */
static THREAD_LOCAL struct redirection chosen;

static void release(struct redirection to)
{
    free(to.path);
    if (to.handle)
        dlclose(to.handle);
}

static void *open_chosen_path(const char *name, int flags)
{
    struct redirection to = chosen;
    void *handle = next_dlopen()(to.path, flags);
    release(to);
    return handle ? handle : next_dlopen()(name, flags);
}

static void *open_driver_by_other_name(const char *name, int flags)
{
    struct redirection to = chosen;
    void *handle = libcuda_name_open(next_dlopen(), to.path, flags);
    release(to);
    return handle ? handle : next_dlopen()(name, flags); /* for the original dlerror() */
}

static dlopen_function route_by_name(const char *name, int flags, const void *caller)
{
    bool is_driver = strncmp(basename(name), "libcuda.so", strlen("libcuda.so")) == 0;
    libcuda_choice_note_load(is_driver && strchr(name, '/'));
    if (is_driver)
        replaced_driver_decide(caller, IN_DL_HOOK);
    if (is_driver || !(flags & RTLD_NOLOAD))
        libcuda_name_prepare_load(name, is_driver, caller);

    bool is_missing = libcuda_name_is_missing(name, caller);
    struct redirection to =
        libcuda_choice_redirect(is_missing ? "libcuda.so.1" : name, flags, caller);
    if (is_missing || to.path) {
        if (!to.path)
            to.path = libcuda_name_find_driver(caller);
        chosen = to;
        return is_missing ? open_driver_by_other_name : open_chosen_path;
    }
    if (flags & RTLD_DEEPBIND) {
        deepbind_expect_load();
        /* Any other name is searched for on the caller's behalf, so the loader must see it call. */
        if (strchr(name, '/') && !strchr(name, '$'))
            return deepbind_open;
    }
    return next_dlopen();
}

dlopen_function route_dlopen(const char *name, int flags, const void *caller)
{
    int saved_errno = errno;
    call_sites_generation++;
    /* From what the shim itself has called, such as a preload that binds its functions late. A
     * repair could need the lock that is held. */
    if (locks_held)
        return next_dlopen();
    deepbind_catch_up();
    library_unbind_if_closed();
    dlopen_function route = name ? route_by_name(name, flags, caller) : next_dlopen();
    errno = saved_errno;
    return route;
}
