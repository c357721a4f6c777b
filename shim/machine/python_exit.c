/* Py_FinalizeEx runs the pending calls, then the atexit functions, then releases those and their
 * arguments, and only then frees the other threads. So a pending call gives atexit a capsule, whose
 * destructor waits for the readers. A reader need not wait for that pending call to run. */
#include "machine/python_exit.h"

#include "util/io.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define PAUSE_NS (MILLISECOND / 10)
#define LONGEST_WAIT_NS SECOND
#define STABLE_ABI 3

/* The interpreter's function NAME, which takes the parameters after TYPE and returns TYPE. */
#define API(name, type, ...) ((type(*)(__VA_ARGS__))elf_find_function(&python->object, #name))

static const struct python_interpreter *python;
static atomic_bool is_queued;
static atomic_bool is_closed;
static _Atomic long registered_process;

/* Several counts, so that threads seldom share a cache line. */
static struct {
    _Alignas(64) atomic_int count;
} readers[16];
static THREAD_LOCAL atomic_int *own_count;

void python_exit_start(const struct python_interpreter *interpreter)
{
    python = interpreter;
    is_queued = is_closed = false;
    registered_process = 0;
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        if (readers[i].count != 0)
            readers[i].count = 0;
}

static void close_and_wait(void)
{
    is_closed = true;
    uint64_t deadline_ns = monotonic_ns() + LONGEST_WAIT_NS;
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        while (readers[i].count > 0 && monotonic_ns() < deadline_ns)
            io_sleep(PAUSE_NS, NULL);
}

/* A forked child inherits the capsule, and multiprocessing drops it there at once. */
static void destroy_capsule(void *capsule)
{
    void *process = API(PyCapsule_GetPointer, void *, void *, const char *)(capsule, NULL);
    if ((long)process == getpid())
        close_and_wait();
}

static void release(void *object)
{
    API(Py_DecRef, void, void *)(object);
}

/* The PyModuleDef of the atexit module, which is built in, or NULL. */
static void *find_atexit_definition(void)
{
    size_t size;
    const struct {
        const char *name;
        void *(*define)(void);
    } *const *table = elf_find_variable(&python->object, "PyImport_Inittab", &size);
    for (size_t i = 0; table && (*table)[i].name; i++)
        if (strcmp((*table)[i].name, "atexit") == 0)
            return (*table)[i].define();
    return NULL;
}

/* These two return a new reference, or NULL. This is no import, which would run Python code: the
 * main thread may be in the middle of another, and a KeyboardInterrupt could be raised here and
 * lost. In a free-threaded build an import also stops every thread. */
static void *make_atexit_module(void)
{
    void *definition = find_atexit_definition();
    void *spec = definition ? API(PyModule_New, void *, const char *)("spec") : NULL;
    void *module = NULL;
    if (spec && API(PyModule_AddStringConstant, int, void *, const char *,
                    const char *)(spec, "name", "atexit") == 0)
        module = API(PyModule_FromDefAndSpec2, void *, void *, void *, int)(definition, spec,
                                                                            STABLE_ABI);
    release(spec);
    if (module && API(PyModule_ExecDef, int, void *, void *)(module, definition) == 0)
        return module;
    release(module);
    return NULL;
}

/* From 3.10 all copies of the module share one list. In 3.9 a second would displace the first. */
static void *get_atexit_module(void)
{
    if (python->layout->minor > 9)
        return make_atexit_module();
    void *modules = API(PyImport_GetModuleDict, void *, void)();
    void *module = API(PyDict_GetItemString, void *, void *, const char *)(modules, "atexit");
    if (module) {
        API(Py_IncRef, void, void *)(module);
        return module;
    }
    module = make_atexit_module();
    if (module && API(PyDict_SetItemString, int, void *, const char *, void *)(modules, "atexit",
                                                                               module) == 0)
        return module;
    release(module);
    return NULL;
}

/* The pending call. What it registers is type(capsule), which does nothing. */
static int register_capsule(void *unused)
{
    (void)unused;
    long process = getpid();
    if (atomic_exchange(&registered_process, process) == process)
        return 0;
    void *module = get_atexit_module();
    void *capsule = module ? API(PyCapsule_New, void *, void *, const char *,
                                 void (*)(void *))((void *)process, NULL, destroy_capsule)
                           : NULL;
    void *result = capsule ? API(PyObject_CallMethod, void *, void *, const char *, const char *,
                                 ...)(module, "register", "OO", python->type_type, capsule)
                           : NULL;
    if (!result) {
        API(PyErr_Clear, void, void)();
        close_and_wait();
    }
    release(result);
    release(capsule);
    release(module);
    return 0;
}

static bool has_functions(void)
{
    static const char *const names[] = {
        "PyCapsule_GetPointer",
        "PyCapsule_New",
        "PyDict_GetItemString",
        "PyDict_SetItemString",
        "PyErr_Clear",
        "PyImport_GetModuleDict",
        "PyInterpreterState_Main",
        "PyModule_AddStringConstant",
        "PyModule_ExecDef",
        "PyModule_FromDefAndSpec2",
        "PyModule_New",
        "PyObject_CallMethod",
        "Py_AddPendingCall",
        "Py_DecRef",
        "Py_IncRef",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!elf_find_function(&python->object, names[i]))
            return false;
    return python->layout->minor >= 12 || API(_PyEval_AddPendingCall, int, void);
}

/* Before 3.12, Py_AddPendingCall reads the state of whichever thread has the GIL, which may be
 * ending or in a subinterpreter. */
static bool add_pending_call(void)
{
    if (python->layout->minor >= 12)
        return API(Py_AddPendingCall, int, int (*)(void *), void *)(register_capsule, NULL) == 0;
    void *interpreter = API(PyInterpreterState_Main, void *, void)();
    return interpreter && API(_PyEval_AddPendingCall, int, void *, int (*)(void *),
                              void *)(interpreter, register_capsule, NULL) == 0;
}

/* Threads that come at once each queue a call, so that none has to wait for another. */
static NOT_INLINED bool queue_registration(void)
{
    int saved_errno = errno;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (!has_functions())
        is_closed = true;
    else if (!*python->finalizing && add_pending_call())
        is_queued = true;
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return is_queued;
}

bool python_exit_delay(void)
{
    static atomic_uint threads;
    if (is_closed || (UNLIKELY(!is_queued) && !queue_registration()))
        return false;
    if (UNLIKELY(!own_count))
        own_count = &readers[threads++ % COUNT_OF(readers)].count;
    /* Sequentially consistent, as in close_and_wait: one of the two sees the other's write. */
    ++*own_count;
    if (LIKELY(!is_closed))
        return true;
    python_exit_allow();
    return false;
}

void python_exit_allow(void)
{
    atomic_fetch_sub_explicit(own_count, 1, memory_order_release);
}
