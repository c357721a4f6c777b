/* Finds the objects that a deep-bound load brought. Built without sanitizers, as dlsym.c is. */
#include "hook/deepbind.h"

#include "common/hash.h"
#include "driver/objects.h"
#include "hook/loader.h"
#include "hook/slots.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define MOST_SIGHTINGS 16

struct loaded {
    const void *dynamic;
    char *path; /* only of a new object */
    struct loaded *next;
};

/* A load in progress, or finished behind our back. */
struct expectation {
    pthread_t thread;
    struct loaded *earlier;
    unsigned sightings; /* of new objects by other threads, which may be of their own loads */
    struct expectation *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* never held across a load */
static struct expectation *expectations;
static atomic_bool is_expecting;

/* Our own dlopen and dlsym may come back through another library's hook. */
static THREAD_LOCAL bool is_catching_up;

struct survey {
    const struct loaded *earlier; /* NULL to list everything */
    struct loaded *found;
};

static bool list_if_new(const struct object *object, void *data)
{
    struct survey *survey = data;
    for (const struct loaded *known = survey->earlier; known; known = known->next)
        if (known->dynamic == object->dynamic)
            return false;
    struct loaded *entry = malloc(sizeof *entry);
    if (entry) {
        *entry = (struct loaded){object->dynamic, survey->earlier ? strdup(object->path) : NULL,
                                 survey->found};
        survey->found = entry;
    }
    return false;
}

static void free_list(struct loaded *list)
{
    struct loaded *entry;
    struct loaded *next;
    LL_FOREACH_SAFE (list, entry, next) {
        free(entry->path);
        free(entry);
    }
}

void deepbind_expect_load(void)
{
    struct expectation *expectation = malloc(sizeof *expectation);
    if (!expectation)
        return;
    struct survey survey = {0};
    objects_visit(list_if_new, &survey);
    *expectation = (struct expectation){.thread = pthread_self(), .earlier = survey.found};
    pthread_mutex_lock(&lock);
    LL_PREPEND(expectations, expectation);
    is_expecting = true;
    pthread_mutex_unlock(&lock);
}

/* An expectation ends when its own thread is back, which is after the load, or once it has been
 * met: that thread may hand the library to another and never come back. */
static struct loaded *collect_new_objects(void)
{
    struct survey survey = {0};
    struct expectation *expectation;
    struct expectation *next;
    pthread_mutex_lock(&lock);
    LL_FOREACH_SAFE (expectations, expectation, next) {
        const struct loaded *before = survey.found;
        survey.earlier = expectation->earlier;
        objects_visit(list_if_new, &survey);
        expectation->sightings += survey.found != before;
        if (pthread_equal(expectation->thread, pthread_self()) ||
            expectation->sightings > MOST_SIGHTINGS) {
            LL_DELETE(expectations, expectation);
            free_list(expectation->earlier);
            free(expectation);
        }
    }
    is_expecting = expectations != NULL;
    pthread_mutex_unlock(&lock);
    return survey.found;
}

static void repoint_all(struct loaded *objects)
{
    for (const struct loaded *entry = objects; entry; entry = entry->next) {
        /* Waits until the object is relocated, and keeps it from being unloaded under us. */
        void *handle = entry->path ? next_dlopen()(entry->path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        struct object object;
        if (handle && objects_find_holder(entry->dynamic, &object))
            slots_repoint(&object, handle);
        if (handle)
            dlclose(handle);
    }
    if (objects)
        dlerror();
    free_list(objects);
}

void deepbind_catch_up(void)
{
    if (!is_expecting || is_catching_up)
        return;
    int saved_errno = errno;
    is_catching_up = true;
    repoint_all(collect_new_objects());
    is_catching_up = false;
    errno = saved_errno;
}

void *deepbind_open(const char *name, int flags)
{
    void *handle = next_dlopen()(name, flags);
    /* After a failure dlerror() must stay as it is, and the expectation can wait. */
    if (handle)
        deepbind_catch_up();
    return handle;
}

void deepbind_reset_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
}
