/* Streams and events, and running their work. */
#include "sim.h"

#include <stdlib.h>

struct CUstream_st {
    struct stream *stream; /* NULL while the handle is free */
    struct CUstream_st *next;
};

struct CUevent_st {
    CUcontext context;
    uint64_t context_serial;
    struct stream *stream;
    uint64_t position;
    uint64_t capture_id; /* if it was last recorded in a capture */
    struct CUevent_st *prev, *next;
};

static struct stream *streams;
static struct stream *newest_stream;
static CUstream handles; /* a destroyed stream's handle comes back */
static CUevent events;

static struct stream *create_stream(CUcontext context, bool is_blocking)
{
    struct stream *stream = malloc(sizeof *stream);
    *stream =
        (struct stream){.context = context, .is_blocking = is_blocking, .older = newest_stream};
    DL_PREPEND(streams, stream);
    return newest_stream = stream;
}

CUresult stream_resolve(CUstream handle, struct stream **stream)
{
    static _Thread_local struct {
        uint64_t context_serial;
        struct stream *stream;
    } own[64];
    if (handle && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
        *stream = handle->stream;
        if (!*stream)
            return CUDA_ERROR_INVALID_HANDLE;
        return (*stream)->has_lost_green ? CUDA_ERROR_CONTEXT_IS_DESTROYED
                                         : (*stream)->context->fault;
    }
    CUcontext context;
    TRY(current_context(&context));
    CUcontext green = current_green();
    if (green) {
        if (!green->legacy)
            (green->legacy = create_stream(context, false))->green = green;
        *stream = green->legacy;
        return handle == CU_STREAM_PER_THREAD ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
    }
    if (!context->legacy)
        context->legacy = create_stream(context, false);
    size_t slot = context->serial % 64;
    if (handle == CU_STREAM_PER_THREAD && own[slot].context_serial != context->serial) {
        own[slot].context_serial = context->serial;
        own[slot].stream = create_stream(context, true);
    }
    *stream = handle == CU_STREAM_PER_THREAD ? own[slot].stream : context->legacy;
    return CUDA_SUCCESS;
}

static void enqueue(struct stream *stream, struct op op)
{
    struct op *queued = malloc(sizeof *queued);
    *queued = op;
    DL_APPEND(stream->ops, queued);
    stream->queued++;
}

static void wait_for_all_of(struct stream *stream, struct stream *other)
{
    if (other && other->ops)
        enqueue(stream, (struct op){.kind = OP_WAIT, .other = other, .position = other->queued});
}

CUresult stream_submit(struct stream *stream, struct op op)
{
    TRY(check_legacy_use(stream, true));
    if (stream->capture) {
        if (stream->capture->is_ruined)
            return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
        graph_add(stream->capture->graph, op);
        return CUDA_SUCCESS;
    }
    struct stream *other;
    if (stream->is_blocking)
        wait_for_all_of(stream, stream->context->legacy);
    else if (stream == stream->context->legacy)
        DL_FOREACH (streams, other)
            if (other->is_blocking && other->context == stream->context)
                wait_for_all_of(stream, other);
    enqueue(stream, op);
    return CUDA_SUCCESS;
}

/* Runs one op of STREAM, or of what it waits for. False if that cannot finish yet. */
static bool step(struct stream *stream)
{
    while (stream->ops->other && stream->ops->other->done < stream->ops->position)
        stream = stream->ops->other;
    struct op *op = stream->ops;
    if (op->kind == OP_KERNEL && !stream->context->fault && !op->kernel(op, stream->context))
        return false;
    if (op->kind == OP_RELEASE)
        object_release(op->object);
    else if (op->memory && op->memory->kind == IN_GRAPH)
        op->memory->is_usable = op->kind == OP_ALLOCATE;
    else if (op->kind == OP_FREE)
        memory_destroy(op->memory);
    DL_DELETE(stream->ops, op);
    free(op);
    stream->done++;
    if (stream->is_destroyed && !stream->ops)
        DL_DELETE(streams, stream);
    return true;
}

/* A long wait polls less often, or a job of many ranks would take all the processors. */
static void run_to(struct stream *stream, uint64_t position)
{
    for (unsigned pauses = 0; stream && stream->done < position;)
        if (!step(stream))
            sim_sleep(pauses++ < 100 ? 200 : 4000);
}

/* Markers cost no time on a real device, so a query gets past them and one piece of real work. */
static CUresult poll_to(struct stream *stream, uint64_t position)
{
    for (int work = 0; stream && stream->done < position;) {
        work += stream->ops->kind == OP_KERNEL && !stream->ops->is_instant;
        if (work > 1 || !step(stream))
            return CUDA_ERROR_NOT_READY;
    }
    return CUDA_SUCCESS;
}

void stream_finish(struct stream *stream)
{
    run_to(stream, stream->queued);
}

/* Newest stream first, the order least likely to hide a missing dependency. */
void context_finish(CUcontext context)
{
    for (struct stream *stream = streams; stream;) {
        bool is_busy = (stream->context == context || stream->green == context) && stream->ops;
        if (is_busy)
            stream_finish(stream);
        stream = is_busy ? streams : stream->next;
    }
}

void streams_end_context(CUcontext context)
{
    context_finish(context);
    for (CUstream handle = handles; handle; handle = handle->next)
        if (handle->stream && handle->stream->context == context)
            handle->stream = NULL;
    struct stream *stream;
    struct stream *next;
    DL_FOREACH_SAFE (streams, stream, next)
        if (stream->context == context)
            DL_DELETE(streams, stream);
    context->legacy = NULL;
}

/* Their work goes on. */
void streams_end_green_context(CUcontext green)
{
    for (struct stream *stream = streams; stream; stream = stream->next) {
        if (stream->green == green) {
            stream->green = NULL;
            stream->has_lost_green = true;
        }
    }
    green->legacy = NULL;
}

void streams_leave_capture(const struct capture *capture)
{
    for (struct stream *stream = streams; stream; stream = stream->next)
        if (stream->capture == capture)
            stream->capture = NULL;
}

CUresult stream_create(CUstream *created, CUcontext context, CUcontext green, unsigned flags)
{
    CUstream handle;
    LL_SEARCH_SCALAR(handles, handle, stream, NULL);
    if (!handle) {
        handle = calloc(1, sizeof *handle);
        LL_PREPEND(handles, handle);
    }
    handle->stream = create_stream(context, !(flags & CU_STREAM_NON_BLOCKING));
    handle->stream->green = green;
    *created = handle;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *created, unsigned flags)
{
    ENTER();
    CUcontext context;
    TRY(current_context(&context));
    return stream_create(created, context, current_green(), flags);
}

CUresult cuStreamDestroy_v2(CUstream handle)
{
    ENTER();
    if ((uintptr_t)handle <= (uintptr_t)CU_STREAM_PER_THREAD || !handle->stream)
        return CUDA_ERROR_INVALID_HANDLE;
    handle->stream->is_destroyed = true;
    if (!handle->stream->ops)
        DL_DELETE(streams, handle->stream);
    handle->stream = NULL;
    return CUDA_SUCCESS;
}

/* The null stream is ready only when the blocking streams are too. */
static CUresult poll_stream(struct stream *stream)
{
    TRY(check_legacy_use(stream, true));
    for (struct stream *other = streams, *next; other && stream == stream->context->legacy;
         other = next) {
        bool is_busy = other->is_blocking && other->context == stream->context && other->ops;
        if (is_busy)
            TRY(poll_to(other, other->queued));
        next = is_busy ? streams : other->next;
    }
    return poll_to(stream, stream->queued);
}

static CUresult await_stream(CUstream handle, bool only_asks)
{
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    if (stream->capture) {
        stream->capture->is_ruined = true;
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    if (only_asks)
        return poll_stream(stream);
    TRY(stream_submit(stream, (struct op){.kind = OP_WAIT}));
    stream_finish(stream);
    pools_note_synchronized(stream->context, stream, stream->queued);
    pools_release(stream->context->device, true);
    return stream->context->fault;
}

static CUresult get_context(CUstream handle, CUcontext *context)
{
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    *context = stream->green ? stream->green : stream->context;
    return CUDA_SUCCESS;
}

/* The real driver would read freed memory for an event whose context has ended. */
static void check_event(CUevent event)
{
    if (!event->context->is_active || event->context->serial != event->context_serial)
        abort();
}

static CUresult record(CUevent event, CUstream handle)
{
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    check_event(event);
    if (event->context != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(stream_submit(stream, (struct op){.kind = OP_WAIT}));
    event->stream = stream;
    event->position = stream->queued;
    event->capture_id = stream->capture ? stream->capture->id : 0;
    return CUDA_SUCCESS;
}

static CUresult wait_for_event(CUstream handle, CUevent event, unsigned flags)
{
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    REQUIRE(flags == 0);
    check_event(event);
    if (event->capture_id) {
        stream->capture = capture_find(event->capture_id);
        REQUIRE(stream->capture);
        return CUDA_SUCCESS;
    }
    if (stream->capture) {
        stream->capture->is_ruined = true;
        return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
    }
    return stream_submit(
        stream, (struct op){.kind = OP_WAIT, .other = event->stream, .position = event->position});
}

BOTH_FLAVOURS(cuStreamSynchronize, (CUstream stream), await_stream(stream, false))
BOTH_FLAVOURS(cuStreamQuery, (CUstream stream), await_stream(stream, true))
BOTH_FLAVOURS(cuStreamGetCtx, (CUstream stream, CUcontext *context), get_context(stream, context))
BOTH_FLAVOURS(cuEventRecord, (CUevent event, CUstream stream), record(event, stream))
BOTH_FLAVOURS(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags),
              wait_for_event(stream, event, flags))

/* The event is on a stream of its own, which waits for all the others. */
CUresult cuCtxRecordEvent(CUcontext context, CUevent event)
{
    ENTER();
    check_event(event);
    if (event->context != context)
        return CUDA_ERROR_INVALID_HANDLE;
    CUresult result = CUDA_SUCCESS;
    struct stream *all = NULL;
    for (struct stream *stream = streams; stream; stream = stream->next) {
        if (stream->context == context && stream->capture) {
            stream->capture->is_ruined = true;
            result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        } else if (stream->context == context && stream->ops) {
            all = all ? all : create_stream(context, false);
            all->is_destroyed = true;
            wait_for_all_of(all, stream);
        }
    }
    event->stream = all;
    event->position = all ? all->queued : 0;
    event->capture_id = 0;
    return result;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER();
    CUcontext context;
    TRY(current_context(&context));
    REQUIRE(event && flags < 8);
    *event = malloc(sizeof **event);
    **event = (struct CUevent_st){.context = context, .context_serial = context->serial};
    DL_APPEND(events, *event);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    ENTER();
    check_event(event);
    DL_DELETE(events, event);
    free(event);
    return CUDA_SUCCESS;
}

static CUresult await_event(CUevent event, bool only_asks)
{
    ENTER();
    check_event(event);
    TRY(check_unsafe_call());
    if (event->capture_id)
        return CUDA_ERROR_CAPTURED_EVENT;
    if (only_asks)
        return poll_to(event->stream, event->position);
    CUcontext context = event->context;
    run_to(event->stream, event->position);
    if (event->stream)
        pools_note_synchronized(context, event->stream, event->position);
    pools_release(context->device, true);
    return context->fault;
}

CUresult cuEventQuery(CUevent event)
{
    return await_event(event, true);
}

CUresult cuEventSynchronize(CUevent event)
{
    return await_event(event, false);
}
