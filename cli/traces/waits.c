/* Follows each thread's runs of "not ready", which any work of its own ends. */
#include "cli/traces/waits.h"

#include "api/traits.h"
#include "cli/traces/line_search.h"
#include "cli/util/json_member.h"

#define MOST_POLLERS 256

/* One that is not ready is no more than a look. */
#define FEWEST_POLLS 3

#define MOST_POLLED 16

/* A run of "not ready" from one stream or event. */
struct spin {
    uint64_t since_ns;
    uint64_t latest_ns;
    uint64_t polls; /* 0 in an empty one */
    uint64_t first_seen_ns;
    char text[512]; /* of the latest */
};

struct poller {
    uint64_t tid;
    struct spin spins[MOST_POLLED];
    UT_hash_handle hh;
};

static struct poller *find_poller(const struct waits *waits, uint64_t tid)
{
    struct poller *poller;
    HASH_FIND(hh, waits->pollers, &tid, sizeof tid, poller);
    return poller;
}

static uint64_t read_number(const char *text, const char *key)
{
    uint64_t number = 0;
    line_find_number(text, key, &number);
    return number;
}

static bool has_same_args(const char *a, const char *b)
{
    a = strstr(a, "\"args\":");
    b = strstr(b, "\"args\":");
    return a && b && strncmp(a, b, strcspn(a, "}") + 1) == 0;
}

/* NULL if it is not polling what the call TEXT names. */
static struct spin *find_spin(struct poller *poller, const char *text)
{
    for (struct spin *spin = poller->spins; spin < poller->spins + MOST_POLLED; spin++)
        if (spin->polls > 0 && has_same_args(spin->text, text))
            return spin;
    return NULL;
}

static struct spin *take_stalest_spin(struct poller *poller)
{
    struct spin *stalest = poller->spins;
    for (struct spin *spin = stalest; spin < poller->spins + MOST_POLLED && stalest->polls > 0;
         spin++)
        stalest = spin->polls == 0 || spin->latest_ns < stalest->latest_ns ? spin : stalest;
    return stalest;
}

void waits_note_not_ready(struct waits *waits, const char *text, size_t length)
{
    uint64_t tid = read_number(text, "\"tid\":");
    uint64_t time_ns = read_number(text, "\"t_ns\":");
    struct poller *poller = find_poller(waits, tid);
    if (length >= sizeof poller->spins->text ||
        (!poller && HASH_COUNT(waits->pollers) == MOST_POLLERS))
        return;
    if (!poller) {
        poller = xcalloc(1, sizeof *poller);
        poller->tid = tid;
        HASH_ADD(hh, waits->pollers, tid, sizeof tid, poller);
    }
    struct spin *spin = find_spin(poller, text);
    if (!spin) {
        spin = take_stalest_spin(poller);
        uint64_t since_ns = read_number(text, "\"since_ns\":");
        bool is_same_wait = since_ns > number_map_get(waits->ended_ns, tid);
        *spin =
            (struct spin){.since_ns = is_same_wait ? since_ns : time_ns, .first_seen_ns = time_ns};
    }
    spin->latest_ns =
        greatest(greatest(spin->latest_ns, time_ns), read_number(text, "\"latest_ns\":"));
    spin->since_ns = least(spin->since_ns, spin->latest_ns);
    spin->polls += 1 + read_number(text, "\"repeats\":");
    *(char *)mempcpy(spin->text, text, length) = '\0';
}

/* A loop that polls also asks other things, and switches between contexts. */
void waits_note_success(struct waits *waits, const char *text, const char *symbol)
{
    struct poller *poller =
        waits->pollers ? find_poller(waits, read_number(text, "\"tid\":")) : NULL;
    if (!poller)
        return;
    enum function function = function_find(symbol);
    struct spin *spin = function_has(function, TRAIT_POLLS) ? find_spin(poller, text) : NULL;
    if (spin)
        spin->polls = 0;
    if (function_has(function, TRAIT_QUEUES_WORK | TRAIT_SYNCHRONIZES | TRAIT_RECORDS_EVENT |
                                   TRAIT_ALLOCATES | TRAIT_FREES)) {
        *number_map_at(&waits->ended_ns, poller->tid) = read_number(text, "\"t_ns\":");
        HASH_DEL(waits->pollers, poller);
        free(poller);
    }
}

/* Takes WAIT. */
static void add_wait(struct process *process, json_t *wait, uint64_t waited_ns)
{
    size_t at = json_array_size(process->waits);
    while (at > 0 && member_number(json_array_get(process->waits, at - 1), "waited_ns") < waited_ns)
        at--;
    json_object_set_new(wait, "waited_ns", json_integer((json_int_t)waited_ns));
    json_array_insert_new(process->waits, at, wait);
}

/* A thread that has stopped asking is no longer waiting. When a process died is not known. */
static bool goes_on(const struct spin *spin, const struct process *process)
{
    uint64_t end_ns =
        member_is(process->summary, "ended", "died") ? process->last_ns : process->end_ns;
    uint64_t interval_ns = (spin->latest_ns - spin->first_seen_ns) / greatest(spin->polls, 1);
    return spin->polls >= FEWEST_POLLS &&
           saturating_sub(end_ns, spin->latest_ns) <= SECOND / 2 + 3 * interval_ns;
}

/* NULL if there is none. */
static const struct spin *find_longest_spin(const struct poller *poller,
                                            const struct process *process)
{
    const struct spin *longest = NULL;
    for (size_t i = 0; poller && i < MOST_POLLED; i++)
        if (goes_on(&poller->spins[i], process) &&
            (!longest || poller->spins[i].since_ns < longest->since_ns))
            longest = &poller->spins[i];
    return longest;
}

void waits_finish(struct waits *waits, struct process *process)
{
    size_t i;
    json_t *call;
    json_array_foreach (process->in_flight, i, call) {
        struct poller *poller = find_poller(waits, member_number(call, "tid"));
        enum function function = function_find(member_text(call, "fn"));
        /* Without a stack it is a quick call, such as a loop that polls makes in between. */
        bool may_block = function < FUNCTION_COUNT &&
                         function_table[function].flags & FUNCTION_HAS_STACK &&
                         !function_has(function, TRAIT_POLLS);
        if (!may_block && find_longest_spin(poller, process))
            continue;
        if (poller)
            memset(poller->spins, 0, sizeof poller->spins);
        add_wait(process, json_copy(call),
                 json_object_get(call, "t_ns")
                     ? saturating_sub(process->end_ns, member_number(call, "t_ns"))
                     : 0);
    }
    number_map_free(&waits->ended_ns);
    struct poller *poller = waits->pollers;
    HASH_CLEAR(hh, waits->pollers);
    for (struct poller *next; poller; poller = next) {
        next = poller->hh.next;
        const struct spin *spin = find_longest_spin(poller, process);
        if (spin) {
            json_t *wait = json_loads(spin->text, 0, NULL);
            json_object_set_new(wait, "polls", json_integer((json_int_t)spin->polls));
            add_wait(process, wait, spin->latest_ns - spin->since_ns);
        }
        free(poller);
    }
}
