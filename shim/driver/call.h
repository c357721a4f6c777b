/* One call by the program, whatever its version or stream flavour, and the way down to the driver
 * for it and for the shim's own calls. */
#pragma once

#include "api/args.h"
#include "api/results.h"
#include "api/schema.h"
#include "api/traits.h"
#include "config/fixes.h"
#include "driver/inject.h"
#include "driver/library.h"
#include "format/work_layout.h"
#include "generated/routes.h"
#include "machine/nvml.h"

enum spill_refusal_kind { SPILL_NOT_YET, SPILL_LIMITED, SPILL_IMPOSSIBLE };

/* Why a call that is out of memory was not served from the host's. */
struct spill_refusal {
    enum spill_refusal_kind kind;
    char name[16];
    char reason[88]; /* with SPILL_LIMITED, only the limit */
    char advice[72];
};

struct call_capture {
    uint64_t id; /* never 0; 1 on a stream that has joined a capture which is now ruined */
    CUgraph graph;
    bool has_own_graph; /* that the driver has made for it */
    bool is_ruined;
};

/* Lives on the stack of the program's call. */
struct call {
    enum function function;
    enum family family;
    const uint64_t *args; /* as they go to the driver */
    const uint64_t *program_args;
    struct arguments *changed; /* room for call_change_args */
    invoker invoke;
    const void *caller;
    stack_id stack;
    uint64_t start_ticks;        /* of its record */
    _Atomic uint64_t *launches;  /* where those of its kernel are counted */
    struct call_capture capture; /* if it goes into a graph, and does not run */
    bool is_marked;              /* pinpoint follows it with a mark */
    union tracked_work *tracked; /* and has it in this entry */
    CUresult result;             /* what the program will get */
    CUresult driver_result;      /* of the first attempt */
    CUresult latest_result;      /* of the last */
    unsigned attempts;
    bool is_injected;
    bool is_answered;       /* the result is a fix's, not the driver's */
    bool is_served_plainly; /* a stream-ordered allocation that cuMemAlloc is to serve */
    bool has_stand_in_pool;
    int stand_in_device; /* of that pool, whose handle the driver may not know */
    enum fix fix;        /* the fix that changed what the program gets */
    int error_number;    /* errno as the driver left it */
    uint64_t waiting_since_ns;
    uint64_t waited_in_vain_ns;
    const struct spill_refusal *spill_refusal;
    uint64_t spill_room;     /* that its limit left */
    CUcontext ended_context; /* once the call has destroyed one */
};

/* The shim's own calls, by exact symbol: DRIVER(cuMemAlloc_v2, &block, size). They are not traced.
 * Injection fails a DRIVER call like any other; it neither counts nor fails a PROBE, and does not
 * even change the answer of a PROBE_REAL. A function that the driver lacks gives
 * CUDA_ERROR_NOT_FOUND. */
#define DRIVER(name, ...) route_##name(driver_call, ##__VA_ARGS__)
#define PROBE(name, ...) route_##name(driver_probe, ##__VA_ARGS__)
#define PROBE_REAL(name, ...) route_##name(driver_forward_real, ##__VA_ARGS__)

/* To whatever is next in line; the second with its answer as injection would have it. */
CUresult driver_forward_real(enum function function, const uint64_t *args, invoker invoke);
CUresult driver_forward(enum function function, const uint64_t *args, invoker invoke);

static inline CUresult driver_probe(enum function function, const uint64_t *args, invoker invoke)
{
    void *address = library_directs[function];
    return LIKELY(address) && !inject_may_answer(function) ? invoke(address, args)
                                                           : driver_forward(function, args, invoke);
}

static inline CUresult driver_call(enum function function, const uint64_t *args, invoker invoke)
{
    int error = inject_error(function, args);
    if (error)
        return (CUresult)error;
    CUresult result = driver_probe(function, args, invoke);
    if (UNLIKELY(result != CUDA_SUCCESS))
        inject_note_failure(function);
    return result;
}

/* True when the next library in line is handing back the call that we gave it. That call is already
 * recorded, and must go to library_address. */
bool driver_is_forwarding(enum function function);

/* Makes one attempt at the program's exact call, and makes its outcome the result. */
CUresult call_issue(struct call *call);

/* Returns the arguments for SET_ARG. The driver and later repairs get the changes, and the trace
 * has the program's own. What a new pointer points to must outlast the call; an output's stays as
 * it is. */
struct arguments *call_change_args(struct call *call, enum fix fix);

/* Takes every change back, for an attempt as the program wrote it. */
void call_restore_args(struct call *call);

/* Settles the call in the driver's place. */
void call_answer(struct call *call, enum fix fix, CUresult result);

/* The device memory that the call asks for, where its arguments tell; otherwise 0. */
uint64_t call_request_size(const struct call *call);

/* The handle of the kernel that it launches or adds to a graph, or 0. */
uint64_t call_kernel(const struct call *call);

/* An error that has ended the context, and that every later call in it gets too. */
static inline bool is_sticky(CUresult error)
{
    return error == CUDA_ERROR_ILLEGAL_ADDRESS || error == CUDA_ERROR_LAUNCH_TIMEOUT ||
           error == CUDA_ERROR_ASSERT || error == CUDA_ERROR_ECC_UNCORRECTABLE ||
           error == CUDA_ERROR_NVLINK_UNCORRECTABLE || error == CUDA_ERROR_CONTAINED ||
           error == CUDA_ERROR_TENSOR_MEMORY_LEAK ||
           (error >= CUDA_ERROR_HARDWARE_STACK_ERROR && error <= CUDA_ERROR_LAUNCH_FAILED);
}

/* nvml_read, for one of the driver's ordinals. */
const struct nvml_reading *device_read_nvml(int device);

/* The current context's device, or -1. */
int current_device(void);

/* While any thread captures a graph, calls such as cuMemAlloc and cuEventQuery ruin the capture
 * unless their thread is in relaxed mode. Bracket ours with these. */
CUstreamCaptureMode capture_mode_relax(void);
void capture_mode_restore(CUstreamCaptureMode mode);

/* Makes CONTEXT current unless it is. Pass the result to context_leave. */
bool context_enter(CUcontext context);
void context_leave(bool has_switched);
