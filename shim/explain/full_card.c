/* Each reason is a function that looks for its evidence; the first that finds it words the advice.
 */
#include "explain/full_card.h"

#include "format/record.h"
#include "format/stack.h"
#include "state/holders.h"
#include "state/ledger.h"
#include "util/units.h"

#include <stdlib.h>
#include <strings.h>

/* What a context, a module or a launch is taken to need. */
#define UNSIZED_NEED (256 * MIB)

/* Contexts and code may be this much of what is unaccounted for. */
#define OWN_UNSEEN (2 * GIB)

#define FEWEST_LEAKED 8

/* A stretch in which nothing was allocated says little unless it is this long. */
#define LONG_ENOUGH_NS (500 * MILLISECOND)

struct shortage {
    const struct card_account *account;
    struct finding_builder *builder;
    const struct ring *ring;
    uint64_t asked;
    uint64_t lacking;
    uint64_t now_ns;
    unsigned library;         /* that asked */
    enum framework framework; /* whose settings matter */
};

static const struct {
    char to_use_less[88];
    char to_stop_leak[112];
    char to_take_less[136]; /* at its start */
} advice[FRAMEWORK_RUNTIME] = {
    [FRAMEWORK_NONE] = {"a smaller batch or model", "Free each when it is no longer needed", ""},
    [FRAMEWORK_VLLM] = {"lower --gpu-memory-utilization, --max-model-len or --max-num-seqs",
                        "Lower --gpu-memory-utilization, to leave room for them",
                        "Lower --gpu-memory-utilization."},
    [FRAMEWORK_PYTORCH] = {"a smaller batch, torch.autocast, or torch.utils.checkpoint",
                           "Look for tensors that are kept: keep loss.item() or .detach().cpu(), "
                           "and evaluate under torch.no_grad()",
                           ""},
    [FRAMEWORK_JAX] = {"a smaller batch, jax.checkpoint, or donate_argnums",
                       "Look for arrays that are kept, and keep jax.device_get() of them",
                       "Set XLA_PYTHON_CLIENT_PREALLOCATE=false, or lower XLA_CLIENT_MEM_FRACTION "
                       "(XLA_PYTHON_CLIENT_MEM_FRACTION in older releases)."},
    [FRAMEWORK_TENSORFLOW] = {"a smaller batch, or mixed precision",
                              "Look for tensors or models that are kept",
                              "Set TF_FORCE_GPU_ALLOW_GROWTH=true."},
    [FRAMEWORK_CUPY] = {"smaller arrays, or out= in place of temporaries",
                        "Look for arrays that are kept, and keep cupy.asnumpy() of them", ""},
    [FRAMEWORK_LLAMA_CPP] = {"lower --n-gpu-layers or --ctx-size",
                             "Free each context when it is no longer needed", ""},
};

static uint64_t time_of(const struct shortage *shortage, uint64_t ticks)
{
    return ring_time_ns(shortage->ring, ticks, shortage->ring->header->ns_per_tick);
}

static const struct ring_holder *holder_at(const struct shortage *shortage, size_t place)
{
    return &shortage->ring->memory->holders.items[shortage->account->holders[place].index];
}

static bool is_too_large(const struct shortage *shortage)
{
    if (shortage->asked <= shortage->account->card.total)
        return false;
    finding_add_advice(shortage->builder,
                       "Unless the program copes with this, ask for less: that is more than the "
                       "card has. Check the shapes that the size comes from.");
    return true;
}

static bool variable_is(const char *variable, const char *value)
{
    const char *set = getenv(variable);
    return set && strcasecmp(set, value) == 0;
}

/* JAX and TensorFlow take it in one piece, and vLLM in one for each layer. */
static bool has_preallocated(const struct shortage *shortage, struct share library)
{
    uint64_t total = shortage->account->card.total;
    const struct share *largest = &shortage->account->holders[0];
    bool has_one_piece = shortage->account->holder_count > 0 &&
                         holder_at(shortage, 0)->library == library.index && largest->count <= 2 &&
                         largest->bytes >= total / 4;
    if (library.index == FRAMEWORK_JAX)
        return has_one_piece && !variable_is("XLA_PYTHON_CLIENT_PREALLOCATE", "false") &&
               !variable_is("XLA_PYTHON_CLIENT_ALLOCATOR", "platform");
    if (library.index == FRAMEWORK_TENSORFLOW)
        return has_one_piece && !variable_is("TF_FORCE_GPU_ALLOW_GROWTH", "true");
    return library.index == FRAMEWORK_VLLM && library.bytes >= total / 2;
}

static bool is_preallocated(const struct shortage *shortage)
{
    const struct card *card = &shortage->account->card;
    struct share library;
    if (!holders_find_largest_libraries(&shortage->ring->memory->holders, card->device, &library,
                                        1) ||
        library.index == shortage->library || library.bytes < shortage->lacking ||
        library.bytes < (card->total - card->free) / 2 || !has_preallocated(shortage, library))
        return false;
    finding_add_cause(shortage->builder,
                      " %s took %s for itself at its start, which no other library can use.",
                      framework_name(library.index), describe_size(library.bytes).text);
    finding_add_advice(shortage->builder, "%s", advice[library.index].to_take_less);
    return true;
}

static bool do_ranks_share(const struct shortage *shortage)
{
    const struct card_users *users = shortage->account->users;
    int visible = 0;
    if (!users || users->rank_bytes < shortage->lacking || users->rank_bytes < users->bytes / 2 ||
        users->is_slice)
        return false;
    PROBE(cuDeviceGetCount, &visible);
    unsigned gpus = (unsigned)greatest((unsigned)visible, users->gpu_count);
    if (gpus < 2)
        return false;
    finding_add_cause(shortage->builder, " %u ranks use GPU %d, though the machine has %u GPUs.",
                      users->rank_count + 1, users->device, gpus);
    finding_add_advice(
        shortage->builder, "Give each rank a GPU of its own, before its first CUDA call: %s.",
        visible < 2 ? "CUDA_VISIBLE_DEVICES shows this rank only one"
        : shortage->framework == FRAMEWORK_PYTORCH
            ? "torch.cuda.set_device(local_rank), and torch.load(..., map_location=\"cpu\")"
        : shortage->framework == FRAMEWORK_CUPY
            ? "cupy.cuda.Device(local_rank).use()"
            : "select the device by the local rank, or set CUDA_VISIBLE_DEVICES for each");
    return true;
}

/* How long the process had been allocating before the holder began. */
static uint64_t time_before(const struct shortage *shortage, const struct ring_holder *holder)
{
    const struct ring_history *history = &shortage->ring->memory->history;
    uint64_t first = history->sample_count > 0 ? history->samples[0].ticks : holder->since;
    return saturating_sub(time_of(shortage, holder->since), time_of(shortage, first));
}

/* It began late in the run, and has not taken long. */
static bool is_sudden(const struct shortage *shortage, const struct ring_holder *holder)
{
    uint64_t span_ns = saturating_sub(shortage->now_ns, time_of(shortage, holder->since));
    return span_ns < 5 * SECOND &&
           time_before(shortage, holder) > greatest(4 * span_ns, LONG_ENOUGH_NS);
}

/* Loading a model grows as steadily as a leak. */
static bool loads_a_model(const struct ring *ring, stack_id stack)
{
    static const char functions[][16] = {"_apply",     "load",         "load_state_dict",
                                         "load_model", "load_weights", "from_pretrained"};
    for (const struct ring_frame *frame; (frame = stack_frame(ring, stack)); stack = frame->caller)
        for (size_t i = 0; i < COUNT_OF(functions); i++)
            if (strcmp(ring->stacks->text + frame->function, functions[i]) == 0 &&
                stack_path_is_installed(ring->stacks->text + frame->file))
                return true;
    return false;
}

static uint64_t held_by_the_rest(const struct card *card)
{
    return saturating_sub(card->total - card->free, card->own);
}

/* Neither this request nor other processes have as large a part in the shortage. */
static bool is_largest_part(const struct shortage *shortage, const struct ring_holder *holder)
{
    return holder->bytes > greatest(shortage->asked, held_by_the_rest(&shortage->account->card));
}

/* Before the last third of its time it was nearly at its peak, as a sliding window is. */
static bool has_levelled_off(const struct ring *ring, const struct ring_holder *holder)
{
    const struct ring_history *history = &ring->memory->history;
    uint64_t number = (uint64_t)(holder - ring->memory->holders.items) + 1;
    uint64_t until = holder->latest - (holder->latest - holder->since) / 3;
    for (const struct ring_sample *sample = history->samples;
         sample < history->samples + history->sample_count && sample->ticks < until; sample++) {
        for (size_t i = 0; i < SAMPLE_HOLDERS && sample->ticks >= holder->since; i++) {
            uint64_t share = sample->holders[i];
            if (sample_holder_number(share) == number &&
                sample_holder_bytes(share) >= holder->peak_bytes / 20 * 19)
                return true;
        }
    }
    return false;
}

/* Many allocations, spread over its time and up to the failure. That is in the same loop if its
 * line has allocated meanwhile. Otherwise it takes a long time, or most of the card. */
static bool grows_steadily(const struct shortage *shortage, const struct ring_holder *holder)
{
    uint64_t span_ns = saturating_sub(shortage->now_ns, time_of(shortage, holder->since));
    uint64_t quiet_ns = saturating_sub(shortage->now_ns, time_of(shortage, holder->latest));
    uint64_t age_ns = holder_age_ns(shortage->ring, holder, shortage->now_ns);
    if (holder->count < FEWEST_LEAKED || holder->bytes < holder->peak_bytes / 4 * 3 ||
        is_sudden(shortage, holder) || loads_a_model(shortage->ring, holder->stack) ||
        has_levelled_off(shortage->ring, holder))
        return false;
    const struct ring_holder *failing = holders_find(shortage->builder->call, holder->device);
    bool is_same_loop = failing && failing->latest >= holder->since;
    if (span_ns < LONG_ENOUGH_NS)
        return is_same_loop && is_largest_part(shortage, holder);
    if (span_ns < 60 * SECOND && !is_same_loop &&
        holder->bytes <= greatest(shortage->account->card.total / 2, shortage->asked))
        return false;
    return quiet_ns < span_ns / 3 && age_ns > span_ns / 5 && age_ns < span_ns / 5 * 4;
}

static bool is_leak(const struct shortage *shortage)
{
    const struct card_account *account = shortage->account;
    uint64_t largest_rival = greatest(held_by_the_rest(&account->card), shortage->asked);
    for (size_t i = 0; i < account->holder_count; i++) {
        const struct share *share = &account->holders[i];
        const struct ring_holder *holder = holder_at(shortage, i);
        if (share->bytes < greatest(account->allocated / 8, largest_rival / 2) ||
            !grows_steadily(shortage, holder))
            continue;
        struct finding_builder *builder = shortage->builder;
        finding_add_cause(builder, " Memory grew steadily from ");
        holder_describe(builder, share->index);
        finding_add_cause(
            builder, ", as in a leak: %llu allocations of the last %s are still held.",
            (unsigned long long)share->count,
            describe_duration(saturating_sub(shortage->now_ns, time_of(shortage, holder->since)))
                .text);
        if (is_framework(holder->library) && holder->stack)
            finding_add_cause(
                builder,
                " Behind a framework's cache, that is only where they were first asked for.");
        json_put_unsigned_member(&builder->evidence, "growing", share->index + 1);
        finding_add_advice(builder, "%s. If they are all needed, use less memory: %s.",
                           advice[shortage->framework].to_stop_leak,
                           advice[shortage->framework].to_use_less);
        return true;
    }
    return false;
}

static bool is_neighbour(const struct shortage *shortage)
{
    const struct card_account *account = shortage->account;
    const struct card_users *users = account->users;
    if (!users || users->bytes < greatest(shortage->lacking, account->card.total / 32) ||
        users->bytes < account->unaccounted)
        return false;
    uint64_t own_job = users->rank_bytes + users->parent_bytes + users->child_bytes;
    finding_add_cause(shortage->builder, " Without the other processes it would fit.");
    finding_add_advice(shortage->builder, "Unless the program copes with this, %s.",
                       own_job <= users->bytes / 2
                           ? "use less memory or another GPU, or end the other processes"
                       : users->parent_bytes > own_job / 2
                           ? "have the parent free its memory before it starts this process"
                           : "run fewer of the job's processes on this GPU, or use less in each");
    return true;
}

static bool is_unaccounted_for(const struct shortage *shortage)
{
    const struct card_account *account = shortage->account;
    bool knows_own = account->users && account->users->knows_own;
    if (account->unaccounted < shortage->lacking ||
        account->unaccounted < greatest(account->card.total / 32, knows_own ? 0 : OWN_UNSEEN))
        return false;
    finding_add_advice(
        shortage->builder,
        "It would fit in what is unaccounted for, which is probably other processes'. %s, or use "
        "another GPU.",
        account->card.is_injected || (!account->users && account->reading_age_ns > 0)
            ? "See nvidia-smi for who holds it now"
            : "NVML hides those of other containers: see nvidia-smi on the host");
    return true;
}

static bool is_pool_fragmented(const struct shortage *shortage)
{
    uint64_t idle = shortage->account->pool_idle + shortage->account->stand_in_idle;
    if (idle < greatest(shortage->lacking, shortage->account->card.total / 100))
        return false;
    finding_add_cause(shortage->builder,
                      " It would fit in the idle memory, which is fragmented, or comes from "
                      "frees that the program has not synchronized with.");
    finding_add_advice(shortage->builder,
                       "Synchronize before a large request, and allocate what lives long first, "
                       "or from a pool of its own.");
    return true;
}

/* Far more than a context and its code take, and a large part of what the process has. */
static bool is_held_by_driver(const struct shortage *shortage)
{
    const struct card_account *account = shortage->account;
    uint64_t unseen = account->users ? account->users->own_unseen : 0;
    if (unseen < OWN_UNSEEN + shortage->lacking || unseen < account->allocated / 4)
        return false;
    finding_add_cause(
        shortage->builder,
        " The driver holds %s more for this process, in which it would fit. That may "
        "be graphs' own allocations, kernels' stacks, contexts, pending frees, or graphics, "
        "managed or exported memory.",
        describe_size(unseen).text);
    finding_add_advice(shortage->builder,
                       "Unless the program copes with this, free what its graphs allocate and call "
                       "cuDeviceGraphMemTrim, lower the stack limit, use fewer contexts, or close "
                       "the descriptors of exported memory.");
    shortage->builder->is_past_waiting = true;
    return true;
}

/* The driver sees a cache's segments, and not what is free inside them. */
static void advise_on_cache(const struct shortage *shortage)
{
    const struct card_account *account = shortage->account;
    if (shortage->library != FRAMEWORK_PYTORCH || account->allocated < 2 * shortage->asked ||
        shortage->builder->call->family != FAMILY_cuMemAlloc)
        return;
    finding_add_advice(shortage->builder,
                       " If PyTorch's message shows over %s \"reserved but unallocated\", its "
                       "cache is fragmented: set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
                       describe_size(shortage->lacking).text);
}

static bool is_full(const struct shortage *shortage)
{
    finding_add_advice(shortage->builder,
                       "Unless the program copes with this, use less memory: %s.",
                       advice[shortage->framework].to_use_less);
    advise_on_cache(shortage);
    return true;
}

/* What was held for most of the run leaves room, and a sudden rise or this request does not. */
static bool is_peak(const struct shortage *shortage)
{
    const struct card_account *account = shortage->account;
    uint64_t sudden = 0;
    for (size_t i = 0; i < account->holder_count; i++)
        sudden += is_sudden(shortage, holder_at(shortage, i)) ? account->holders[i].bytes : 0;
    if (sudden + shortage->asked < account->card.total / 5)
        return false;
    finding_add_cause(shortage->builder, " This is a peak: ");
    if (account->allocated > sudden)
        finding_add_cause(shortage->builder, "from %s, ",
                          describe_size(account->allocated - sudden).text);
    finding_add_cause(shortage->builder, "the need rose at once to %s.",
                      describe_size(account->allocated + shortage->asked).text);
    return is_full(shortage);
}

static enum framework choose_framework(const struct shortage *shortage)
{
    if (is_framework(shortage->library))
        return shortage->library;
    for (size_t i = 0; i < shortage->account->holder_count; i++)
        if (is_framework(holder_at(shortage, i)->library))
            return holder_at(shortage, i)->library;
    unsigned loaded = holders_find_frameworks();
    return loaded ? (enum framework)__builtin_ctz(loaded) : FRAMEWORK_NONE;
}

void full_card_explain(const struct card_account *account, struct finding_builder *builder)
{
    const struct call *call = builder->call;
    uint64_t asked = call_request_size(call);
    struct shortage shortage = {
        .account = account,
        .builder = builder,
        .ring = holders_ring(),
        .asked = asked,
        .lacking = greatest(saturating_sub(asked ? asked : UNSIZED_NEED, account->card.free), MIB),
        .now_ns = call->waiting_since_ns ? call->waiting_since_ns : monotonic_ns(),
        .library = holders_find_library(call)};
    shortage.framework = choose_framework(&shortage);
    finding_set_reason(builder, is_too_large(&shortage)         ? "too-large"
                                : is_preallocated(&shortage)    ? "preallocated"
                                : do_ranks_share(&shortage)     ? "ranks-share-gpu"
                                : is_leak(&shortage)            ? "leak"
                                : is_neighbour(&shortage)       ? "neighbour"
                                : is_unaccounted_for(&shortage) ? "unaccounted"
                                : is_pool_fragmented(&shortage) ? "fragmented"
                                : is_held_by_driver(&shortage)  ? "driver-held"
                                : is_peak(&shortage)            ? "peak"
                                                                : (is_full(&shortage), "full"));
    if (shortage.framework != FRAMEWORK_NONE)
        json_put_string_member(&builder->evidence, "framework", framework_name(shortage.framework));
}
