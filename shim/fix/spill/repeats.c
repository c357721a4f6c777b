/* A request is the same if its size and device are. PyTorch and CuPy ask again so; JAX and
 * TensorFlow ask for a tenth less each time, which must not spill an arena that could have been
 * smaller.
 *
 * A plain request ends when it is served. But PyTorch's expandable segments make one request of
 * many cuMemCreate calls of one size, release them all at a failure, and start again. Some then
 * succeed and several may fail, so that request ends only when the thread goes on to work on the
 * device. Either kind is forgotten once the thread has evidently gone on without it. */
#include "fix/spill/repeats.h"

#include "state/call_device.h"

#define MOST_REFUSALS 4
#define MOST_CALLS_BETWEEN 16

struct request {
    uint64_t size; /* 0 in a free place */
    int device;
    bool is_physical;
    unsigned calls_since; /* allocations, launches and copies, since it last failed */
};

static THREAD_LOCAL struct request refused[MOST_REFUSALS]; /* newest first */

static struct request request_of(const struct call *call)
{
    return (struct request){.size = call_request_size(call),
                            .device = call_device(call),
                            .is_physical = function_has(call->function, TRAIT_PHYSICAL_MEMORY)};
}

static struct request *find(struct request request)
{
    for (struct request *known = refused; known < refused + MOST_REFUSALS; known++)
        if (known->size == request.size && known->device == request.device &&
            known->is_physical == request.is_physical)
            return known;
    return NULL;
}

bool repeats_note_failure(const struct call *call)
{
    struct request request = request_of(call);
    struct request *known = find(request);
    if (known) {
        known->calls_since = 0;
        return true;
    }
    memmove(refused + 1, refused, (MOST_REFUSALS - 1) * sizeof *refused);
    refused[0] = request;
    return false;
}

bool repeats_cover(enum function function)
{
    return function_has_all(function, TRAIT_ALLOCATES | TRAIT_PLAIN_MEMORY) ||
           function_has(function, TRAIT_LAUNCHES | TRAIT_COPIES);
}

void repeats_note_success(const struct call *call)
{
    bool allocates = function_has(call->function, TRAIT_ALLOCATES);
    const struct request *served = allocates ? find(request_of(call)) : NULL;
    for (struct request *known = refused; known < refused + MOST_REFUSALS; known++)
        if (known == served || (known->is_physical && !allocates) ||
            ++known->calls_since >= MOST_CALLS_BETWEEN)
            *known = (struct request){0};
}

void repeats_reset_in_child(void)
{
    memset(refused, 0, sizeof refused);
}
