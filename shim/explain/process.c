/* fork-after-init, open-files and asan: what about this process keeps the driver from starting. */
#include "api/results.h"
#include "explain/cause.h"
#include "machine/limits.h"
#include "machine/platform.h"
#include "state/starter.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

/* Measured on driver 580: starting it and one context takes 33. */
#define ENOUGH_DESCRIPTORS 64

bool explain_fork(struct explanation *explanation)
{
    const struct starter *starter = starter_get();
    if (starter->pid == 0 || starter->pid == getpid())
        return false;
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    finding_add_cause(
        builder,
        "this process was forked after %s had started CUDA in process %d, and the driver "
        "does not survive a fork.",
        starter->library[0] ? starter->library : "generated code", starter->pid);
    finding_add_advice(builder,
                       "Start workers with exec (in Python: multiprocessing's \"spawn\" or "
                       "\"forkserver\"), or fork before anything asks about the GPU.");
    json_put_string_member(&builder->evidence, "started_by", starter->library);
    json_put_unsigned_member(&builder->evidence, "parent_pid", (uint64_t)starter->pid);
    return true;
}

/* A child that has no use for the GPU still asks about it, and frees what it has inherited. */
bool explain_fork_in_passing(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    if (function_ends_runtime(call->function))
        return true;
    return (function_only_asks(call->function) || function_tidies_up(call->function)) &&
           explain_fork(explanation);
}

/* errno alone may be left over from the program's own trouble. */
bool explain_open_files(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    if (call->error_number != EMFILE || call->is_injected)
        return false;
    uint64_t limit = limit_of(RLIMIT_NOFILE);
    uint64_t spare = count_spare_descriptors(ENOUGH_DESCRIPTORS);
    if (spare == ENOUGH_DESCRIPTORS)
        return false;
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    finding_add_cause(builder,
                      "the driver ran out of file descriptors: ulimit -n is %" PRIu64
                      ", and %" PRIu64 " are open.",
                      limit, limit - spare);
    finding_add_advice(builder,
                       "Raise the limit (ulimit -n 4096; docker run --ulimit nofile=4096), or "
                       "find what leaks descriptors. One GPU takes about 35.");
    json_put_unsigned_member(&builder->evidence, "limit", limit);
    json_put_unsigned_member(&builder->evidence, "open", limit - spare);
    return true;
}

bool explain_asan(struct explanation *explanation)
{
    const struct call *call = explanation->call;
    if (call->is_injected || !platform_has_shadow_gap())
        return false;
    struct finding_builder *builder = explanation_begin(explanation);
    if (builder) {
        finding_add_cause(builder,
                          "AddressSanitizer is loaded, and its shadow gap covers the addresses "
                          "that the driver needs.");
        finding_add_advice(builder, "Run with ASAN_OPTIONS=protect_shadow_gap=0.");
    }
    return true;
}
