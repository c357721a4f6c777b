/* A simulated CUDA driver, built as libcuda.so.1. tests/contract holds it to the real one.
 *
 * Device memory is host memory. Work is queued, and runs as late as the rules allow: when something
 * waits for it, or one step for each query. So a missing dependency shows every time.
 *
 * SIM_PROFILE has any of no-pools, two-devices, no-hints, no-numa, no-export, no-peers,
 * lossy-peers, slow-unmap, many-registers, quota, mesa, nvidia-gl, exclusive, host-pools (with
 * two-devices), and low-addresses, which needs some that AddressSanitizer's gap covers.
 *
 * SIM_CLAIMS_NAME is the GPU's name, and SIM_CLAIMS_VERSION what cuDriverGetVersion says; from
 * 13040 on, each device is a locality domain.
 *
 * SIM_CARD is a file through which processes share the cards' capacity. */
#pragma once

#include "api/cuda_api.h"

#include <stdbool.h>
#include <stdint.h>
#include <utlist.h>

#pragma GCC visibility push(hidden)

#define MIB (UINT64_C(1) << 20)
#define CARD_SIZE (81920 * MIB)
#define CONTEXT_SIZE (520 * MIB)
#define SIM_DEVICES 2
#define CARD_SLOTS 64

struct CUctx_st {
    int device;
    bool is_active;
    bool is_primary;
    int references;
    CUresult fault; /* sticky */
    struct stream *legacy;
    uint64_t serial;
    struct CUctx_st *primary; /* of a green context, whose memory, events and work are its own */
    struct CUctx_st *next;
};

enum memory_kind { PLAIN, MANAGED, HOST, POOLED, IN_GRAPH, IMPORTED, MAPPED };

struct memory {
    uint64_t base;
    uint64_t size;
    enum memory_kind kind;
    int device;
    CUcontext context; /* whose end frees it, or NULL */
    CUmemoryPool pool;
    bool is_allocated; /* as the host sees it; queued work may be behind */
    bool is_usable;    /* as running work sees it */
    bool is_on_host;
    bool is_mapped;                  /* a graph's, from its launch until a trim */
    struct reservation *reservation; /* if it shares its addresses with others */
    bool is_registered;              /* the program's own, which the driver does not unmap */
    unsigned accessors;              /* of a mapping: a bit for each device with access */
    uint64_t id;
    int shared_fd; /* 0 until it is exported */
    struct memory *prev, *next;
};

enum op_kind { OP_WAIT, OP_KERNEL, OP_ALLOCATE, OP_FREE, OP_RELEASE };

struct op {
    enum op_kind kind;
    struct stream *other; /* OP_WAIT: until it has done POSITION ops */
    uint64_t position;
    /* False while it cannot finish yet. */
    bool (*kernel)(struct op *op, CUcontext context);
    bool is_instant;
    uint64_t args[4];
    struct memory *memory;
    CUuserObject object;
    struct op *prev, *next;
};

struct capture {
    uint64_t id;
    CUgraph graph;
    CUstreamCaptureMode mode;
    struct stream *origin;
    const void *thread;
    bool is_ruined;
    struct capture *next;
};

/* Outlives its handle, since events and waits point to it. */
struct stream {
    CUcontext context;
    CUcontext green; /* NULL for an ordinary stream */
    bool has_lost_green;
    bool is_blocking;
    bool is_destroyed;
    uint64_t queued;
    uint64_t done;
    struct op *ops;
    struct capture *capture;
    struct stream *prev, *next; /* among those that are alive or busy */
    struct stream *older;       /* among all there ever were */
};

/* Holds the driver's one lock to the end of the function, or returns if it has not started. */
#define ENTER()                                                                                    \
    __attribute__((cleanup(sim_leave))) CUresult entered = sim_enter();                            \
    TRY(entered)

#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUresult tried = (call);                                                                   \
        if (tried != CUDA_SUCCESS)                                                                 \
            return tried;                                                                          \
    } while (0)

#define REQUIRE(condition) TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)

/* Defines NAME and NAME_ptsz, whose PARAMS have a `stream`, around a call of BODY. */
#define BOTH_FLAVOURS(name, params, body)                                                          \
    CUresult name params                                                                           \
    {                                                                                              \
        ENTER();                                                                                   \
        return body;                                                                               \
    }                                                                                              \
    CUresult name##_ptsz params                                                                    \
    {                                                                                              \
        ENTER();                                                                                   \
        stream = stream ? stream : CU_STREAM_PER_THREAD;                                           \
        return body;                                                                               \
    }

/* device.c */
CUresult sim_enter(void);
void sim_leave(const CUresult *unused);
/* These let other threads in. */
void sim_sleep(unsigned microseconds);
void sim_pause(void);
bool has_profile(const char *name);
CUresult check_device(int device);
bool reserve_addresses(uint64_t size);

/* card.c */
void card_open(void);
bool card_take(int device, uint64_t size);
void card_give(int device, uint64_t size);
uint64_t card_free(int device);

/* ipc.c */
int create_memory_file(void);

/* shareable.c */
struct backing {
    uint64_t size;
    int device;
    uint64_t offset; /* in this process's file; 0 if it is imported */
    void *view;      /* of imported memory */
};
bool backing_create(struct backing *backing);
bool backing_map(const struct backing *backing, uint64_t address);
int backing_export(const struct backing *backing);
bool backing_import(struct backing *backing, int fd);
void backing_drop(const struct backing *backing);
void backings_collect(void); /* gives back to the card what other processes have let go of */

/* virtual.c */
void find_reserved_range(uint64_t address, uint64_t *base, uint64_t *size);

/* log.c */
#define FAIL(error, reason) log_failure(__func__, #error, error, reason)
CUresult log_failure(const char *function, const char *error, CUresult result, const char *reason);

/* contexts.c */
CUresult current_context(CUcontext *context);
CUcontext current_green(void);
CUresult retain_primary(CUcontext *context, int device);
CUresult release_primary(int device);
CUresult create_context(CUcontext *context, int device);

/* green.c */
bool has_green_context(int device);

/* graph_memory.c */
bool graph_memory_map(struct memory *memory);

/* memory.c */
struct memory *memory_create(uint64_t size, enum memory_kind kind, int device, CUcontext context);
struct memory *memory_enter(uint64_t base, uint64_t size, enum memory_kind kind, int device,
                            CUcontext context);
struct memory *memory_find(uint64_t address);
void memory_destroy(struct memory *memory);
void memory_end_context(CUcontext context);
/* NULL, after faulting CONTEXT, unless running work may touch the range. */
void *memory_touch(uint64_t address, uint64_t size, CUcontext context);

/* kernels.c */
struct op kernel_op(CUfunction function, void **params);

/* streams.c */
CUresult stream_resolve(CUstream handle, struct stream **stream);
CUresult stream_submit(struct stream *stream, struct op op);
void stream_finish(struct stream *stream);
void context_finish(CUcontext context); /* also a green one */
CUresult stream_create(CUstream *created, CUcontext context, CUcontext green, unsigned flags);
void streams_end_green_context(CUcontext green);
void streams_end_context(CUcontext context);
void streams_leave_capture(const struct capture *capture);

/* pools.c */
void pools_release(int device, bool heeds_threshold);
void pool_note_free(struct memory *memory);
/* The host has waited for STREAM up to POSITION, or with no stream for all of CONTEXT. */
void pools_note_synchronized(CUcontext context, const struct stream *stream, uint64_t position);

/* graphs.c */
CUresult check_unsafe_call(void);
CUresult check_legacy_use(const struct stream *stream, bool ruins);
void graph_add(CUgraph graph, struct op op);
struct capture *capture_find(uint64_t id);
void object_release(CUuserObject object);

#pragma GCC visibility pop
