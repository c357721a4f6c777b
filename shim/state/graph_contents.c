/* Follows captures, and copies a graph's list of work wherever the driver copies the graph. */
#include "state/graph_contents.h"

#include "util/hash.h"
#include "util/lock.h"

#include <stdlib.h>

#define MOST_MEMBERS 65536

/* Of a graph or an executable. */
struct contents {
    const void *handle;
    uint64_t since; /* ticks */
    size_t count;
    struct work *members;
    UT_hash_handle hh;
};

struct open_capture {
    struct call_capture capture;
    CUstream origin;
    CUcontext context; /* that was current */
    pthread_t thread;
    struct open_capture *next;
};

atomic_uint captures_open;
atomic_uint captures_begun;
static struct open_capture *captures;
static struct contents *graphs;

bool graph_contents_watch(enum function function)
{
    switch (function_table[function].family) {
    case FAMILY_cuStreamEndCapture:
    case FAMILY_cuGraphCreate:
    case FAMILY_cuGraphClone:
    case FAMILY_cuGraphAddKernelNode:
    case FAMILY_cuGraphAddChildGraphNode:
    case FAMILY_cuGraphExecUpdate:
    case FAMILY_cuGraphDestroy:
    case FAMILY_cuGraphExecDestroy:
        return true;
    default:
        return function_has(function, TRAIT_BEGINS_CAPTURE | TRAIT_INSTANTIATES);
    }
}

struct work work_of(const struct call *call)
{
    return (struct work){.kernel = call_kernel(call),
                         .stream = (uintptr_t)args_stream(call->function, call->args),
                         .start = call->start_ticks,
                         .function = (uint16_t)call->function,
                         .stack = call->stack,
                         .is_captured = call->capture.id != 0};
}

/* The functions from here to ask_capture need LOCK_GRAPHS. */
static struct contents *find(const void *handle)
{
    struct contents *contents;
    HASH_FIND_PTR(graphs, &handle, contents);
    return contents;
}

static void forget(const void *handle)
{
    struct contents *contents = find(handle);
    if (!contents)
        return;
    HASH_DEL(graphs, contents);
    free(contents->members);
    free(contents);
}

static struct contents *find_or_add(const void *handle, uint64_t ticks)
{
    struct contents *contents = find(handle);
    if (contents || !(contents = calloc(1, sizeof *contents)))
        return contents;
    contents->handle = handle;
    contents->since = ticks;
    HASH_ADD_PTR(graphs, handle, contents);
    if (HASH_WAS_ADDED(contents))
        return contents;
    free(contents);
    return NULL;
}

static void add_member(const struct call *call, const void *handle, struct work member)
{
    struct contents *contents = find_or_add(handle, call->start_ticks);
    if (!contents || contents->count == MOST_MEMBERS)
        return;
    /* The array is full whenever its count is a power of two. */
    if ((contents->count & (contents->count - 1)) == 0) {
        struct work *grown =
            realloc(contents->members, greatest(2 * contents->count, 1) * sizeof *grown);
        if (!grown)
            return;
        contents->members = grown;
    }
    member.is_captured = true;
    contents->members[contents->count++] = member;
}

static void add_members_of(const struct call *call, const void *handle, const void *source)
{
    const struct contents *contents = source != handle ? find(source) : NULL;
    for (size_t i = 0; contents && i < contents->count; i++)
        add_member(call, handle, contents->members[i]);
}

static void replace_members(const struct call *call, const void *handle, const void *source)
{
    forget(handle);
    add_members_of(call, handle, source);
}

static struct open_capture *find_capture(uint64_t id)
{
    struct open_capture *open;
    LL_SEARCH_SCALAR(captures, open, capture.id, id);
    return open;
}

/* Each thread has a per-thread stream in each context. */
static struct open_capture *find_capture_from(CUstream origin, CUcontext context)
{
    struct open_capture *open;
    LL_FOREACH (captures, open)
        if (open->origin == origin &&
            (origin != CU_STREAM_PER_THREAD ||
             (open->context == context && pthread_equal(open->thread, pthread_self()))))
            break;
    return open;
}

/* The driver gives no id for a ruined capture. */
struct call_capture ask_capture(const struct call *call)
{
    CUstream stream = args_stream(call->function, call->args);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    CUgraph graph = NULL;
    PROBE(cuStreamGetCaptureInfo_v2, stream, &status, &id, &graph, NULL, NULL);
    if (status == CU_STREAM_CAPTURE_STATUS_NONE)
        return (struct call_capture){0};
    bool is_ruined = status == CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    struct call_capture capture = {.id = id + 1, .graph = graph};
    CUcontext context = NULL;
    if (is_ruined)
        PROBE(cuCtxGetCurrent, &context);
    lock_take(LOCK_GRAPHS);
    const struct open_capture *open =
        is_ruined ? find_capture_from(stream, context) : find_capture(capture.id);
    if (open)
        capture = open->capture;
    lock_release(LOCK_GRAPHS);
    capture.is_ruined = is_ruined;
    return capture;
}

/* A handle is forgotten first, since another thread may be given it as soon as it is destroyed. */
void graph_contents_before(struct call *call)
{
    if (call->family == FAMILY_cuGraphDestroy || call->family == FAMILY_cuGraphExecDestroy) {
        lock_take(LOCK_GRAPHS);
        forget(call->family == FAMILY_cuGraphDestroy ? (void *)ARG(call, any, graph)
                                                     : (void *)ARG(call, any, executable));
        lock_release(LOCK_GRAPHS);
    }
    if (LIKELY(captures_open == 0) || function_has(call->function, TRAIT_ANY_STREAM) ||
        !(function_has(call->function, TRAIT_QUEUES_WORK) ||
          call->family == FAMILY_cuStreamEndCapture))
        return;
    call->capture = ask_capture(call);
}

static void begin_capture(const struct call *call)
{
    struct call_capture capture = ask_capture(call);
    struct open_capture *open = capture.id ? malloc(sizeof *open) : NULL;
    if (!open)
        return;
    capture.has_own_graph = !HAS_ARG(call, any, graph);
    open->capture = capture;
    open->origin = args_stream(call->function, call->args);
    open->context = NULL;
    PROBE(cuCtxGetCurrent, &open->context);
    open->thread = pthread_self();
    lock_take(LOCK_GRAPHS);
    if (capture.has_own_graph)
        forget(capture.graph);
    LL_PREPEND(captures, open);
    captures_open++;
    captures_begun++;
    lock_release(LOCK_GRAPHS);
}

/* Some failures end the capture, and some leave it open. */
static void end_capture(const struct call *call)
{
    if (call->result != CUDA_SUCCESS && ask_capture(call).id == call->capture.id)
        return;
    lock_take(LOCK_GRAPHS);
    struct open_capture *open = find_capture(call->capture.id);
    if (open) {
        LL_DELETE(captures, open);
        captures_open--;
    }
    if (call->result != CUDA_SUCCESS && call->capture.has_own_graph)
        forget(call->capture.graph);
    lock_release(LOCK_GRAPHS);
    free(open);
}

static void follow(const struct call *call)
{
    if (call->capture.graph && HAS_ARG(call, any, executable))
        add_members_of(call, call->capture.graph, ARG(call, any, executable));
    else if (call->capture.graph)
        add_member(call, call->capture.graph, work_of(call));
    else if (function_has(call->function, TRAIT_INSTANTIATES) ||
             call->family == FAMILY_cuGraphClone)
        replace_members(call, (void *)OUTPUT(call, any, result), ARG(call, any, graph));
    else if (call->family == FAMILY_cuGraphExecUpdate)
        replace_members(call, ARG(call, any, executable), ARG(call, any, graph));
    else if (call->family == FAMILY_cuGraphAddChildGraphNode)
        add_members_of(call, ARG(call, cuGraphAddChildGraphNode, hGraph), ARG(call, any, graph));
    else if (call->family == FAMILY_cuGraphAddKernelNode)
        add_member(call, ARG(call, any, graph), work_of(call));
    else if (call->family == FAMILY_cuGraphCreate)
        forget(OUTPUT(call, cuGraphCreate, phGraph));
}

void graph_contents_after(const struct call *call)
{
    if (call->family == FAMILY_cuStreamEndCapture) {
        end_capture(call);
    } else if (call->result != CUDA_SUCCESS) {
        return;
    } else if (function_has(call->function, TRAIT_BEGINS_CAPTURE)) {
        begin_capture(call);
    } else if (call->capture.id ? function_has(call->function, TRAIT_LAUNCHES | TRAIT_COPIES)
                                : graph_contents_watch(call->function)) {
        lock_take(LOCK_GRAPHS);
        follow(call);
        lock_release(LOCK_GRAPHS);
    }
}

bool thread_is_capturing(void)
{
    lock_take(LOCK_GRAPHS);
    const struct open_capture *open = captures;
    while (open && !pthread_equal(open->thread, pthread_self()))
        open = open->next;
    lock_release(LOCK_GRAPHS);
    return open != NULL;
}

bool graph_contents_visit(CUgraphExec executable, uint64_t ticks,
                          void (*visit)(struct work member, void *data), void *data)
{
    lock_take(LOCK_GRAPHS);
    const struct contents *contents = find(executable);
    bool is_known = contents && contents->since <= ticks;
    for (size_t i = 0; is_known && i < contents->count; i++)
        visit(contents->members[i], data);
    lock_release(LOCK_GRAPHS);
    return is_known;
}

void graph_contents_reset_in_child(void)
{
    HASH_ABANDON(graphs);
    LIST_ABANDON(captures);
    captures_open = 0;
}
