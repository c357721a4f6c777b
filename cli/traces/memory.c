/* Joins a shortage's evidence, which has the figures of its moment, to the holders' places. */
#include "cli/traces/memory.h"

#include "cli/util/json_member.h"
#include "cli/util/xalloc.h"
#include "util/units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MOST_ROWS 8

const json_t *memory_find_holder(const struct process *process, uint64_t number)
{
    size_t i;
    const json_t *holder;
    json_array_foreach (process->holders, i, holder)
        if (member_number(holder, "holder") == number)
            return holder;
    return NULL;
}

const char *memory_name_holder(const json_t *holder)
{
    return *member_text(holder, "place")     ? member_text(holder, "place")
           : *member_text(holder, "library") ? member_text(holder, "library")
                                             : "other places";
}

/* Takes NAME. Returns the row, or NULL for no bytes. */
static json_t *add_row(struct memory_account *account, uint64_t bytes, char *name)
{
    json_t *row =
        bytes > 0 ? json_pack("{s:s,s:I}", "name", name, "bytes", (json_int_t)bytes) : NULL;
    json_array_append_new(account->rows, row);
    free(name);
    return row;
}

static bool has_cache(const char *library)
{
    static const char *const frameworks[] = {"PyTorch", "JAX",  "TensorFlow",
                                             "vLLM",    "CuPy", "llama.cpp"};
    for (size_t i = 0; i < COUNT_OF(frameworks); i++)
        if (strcmp(library, frameworks[i]) == 0)
            return true;
    return false;
}

/* FIGURES is a holder's line, or its item in some evidence. */
static void add_holder(struct memory_account *account, const struct process *process,
                       const json_t *figures, const char *size_key)
{
    const json_t *holder = memory_find_holder(process, member_number(figures, "holder"));
    json_t *row = add_row(account, member_number(figures, size_key),
                          xstrdup(memory_name_holder(holder ? holder : figures)));
    json_object_set(row, "holder", json_object_get(figures, "holder"));
    json_object_set(row, "library", json_object_get(figures, "library"));
    if (strcmp(size_key, "bytes") == 0) {
        json_object_set(row, "count", json_object_get(figures, "count"));
        json_object_set(row, "age_ns", json_object_get(figures, "age_ns"));
    }
    account->has_cache |= row && has_cache(member_text(figures, "library"));
}

static char *name_neighbour(const json_t *other, uint64_t age_ns)
{
    char rank[40];
    char age[80] = "";
    if (age_ns > 0)
        snprintf(age, sizeof age, ", as read %s earlier", describe_duration(age_ns).text);
    snprintf(rank, sizeof rank, ", rank %" PRIu64 " of this job", member_number(other, "rank"));
    return xasprintf("pid %" PRIu64 "%s%.32s%s%s", member_number(other, "pid"),
                     *member_text(other, "name") ? " " : "", member_text(other, "name"),
                     member_is(other, "relation", "rank")     ? rank
                     : member_is(other, "relation", "parent") ? ", this process's parent"
                     : member_is(other, "relation", "child")  ? ", this process's child"
                     : json_object_get(other, "graphics")     ? ", for graphics"
                                                              : "",
                     age);
}

static void add_card(struct memory_account *account, const struct process *process,
                     const json_t *evidence)
{
    uint64_t pool_idle = member_number(evidence, "pool_idle");
    uint64_t rest = saturating_sub(member_number(evidence, "held"), pool_idle);
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(evidence, "holders"), i, item) {
        add_holder(account, process, item, "bytes");
        rest = saturating_sub(rest, member_number(item, "bytes"));
    }
    add_row(account, rest, xstrdup("this process's other allocations"));
    add_row(account, pool_idle, xstrdup("idle in the driver's pools"));
    add_row(account, member_number(evidence, "contexts"),
            xstrdup("this process's contexts, code, graphs and the like"));
    rest = member_number(evidence, "held_by_others");
    bool has_listed = json_array_size(json_object_get(evidence, "processes")) > 0;
    json_array_foreach (json_object_get(evidence, "processes"), i, item) {
        add_row(account, member_number(item, "bytes"),
                name_neighbour(item, member_number(evidence, "reading_age_ns")));
        rest = saturating_sub(rest, member_number(item, "bytes"));
    }
    add_row(account, rest, xstrdup(has_listed ? "further processes" : "other processes"));
    add_row(account, member_number(evidence, "unaccounted"), xstrdup("unaccounted for"));
    add_row(account, member_number(evidence, "withheld"),
            xstrdup("withheld by card:room (injected)"));
    add_row(account, member_number(evidence, "free"), xstrdup("free"));
    account->libraries = json_object_get(evidence, "libraries");
    account->total = member_number(evidence, "total");
}

/* Largest first. */
static void add_holders(struct memory_account *account, const struct process *process,
                        const char *size_key)
{
    json_t *left = json_copy(process->holders);
    for (size_t rows = 0; rows < MOST_ROWS && json_array_size(left) > 0; rows++) {
        size_t largest = 0;
        for (size_t i = 1; i < json_array_size(left); i++)
            if (member_number(json_array_get(left, i), size_key) >
                member_number(json_array_get(left, largest), size_key))
                largest = i;
        add_holder(account, process, json_array_get(left, largest), size_key);
        json_array_remove(left, largest);
    }
    json_decref(left);
}

/* It failed without a cause, and before it had used much of what there was. */
static bool may_have_given_up(const struct process *process)
{
    uint64_t free_bytes = member_number(json_object_get(process->low_start, "evidence"), "free");
    return process->low_start && !process->cause && process_has_failed(process) &&
           member_number(process->summary, "peak_bytes") <= free_bytes / 2;
}

struct memory_account memory_account_of(const struct process *process)
{
    struct memory_account account = {.rows = json_array()};
    bool is_at_start = may_have_given_up(process);
    const json_t *evidence = json_object_get(
        is_at_start ? process->low_start : finding_latest(process->cause), "evidence");
    if (json_object_get(evidence, "unaccounted")) {
        account.title = xasprintf(
            "The %s of GPU %" PRIu64 "%s, %s", describe_size(member_number(evidence, "total")).text,
            member_number(evidence, "device"), json_object_get(evidence, "mig") ? "'s slice" : "",
            is_at_start ? "at the start" : "at the failure");
        add_card(&account, process, evidence);
        return account;
    }
    /* A process that ends in good order frees most of it first. */
    bool is_at_end = member_number(process->summary, "held_bytes") >=
                     member_number(process->summary, "peak_bytes") / 2;
    account.title = xstrdup(is_at_end ? "This process's allocations, at the end of its trace"
                                      : "This process's allocations, each line at its peak");
    add_holders(&account, process, is_at_end ? "bytes" : "peak_bytes");
    account.libraries = is_at_end ? json_object_get(process->memory, "libraries") : NULL;
    if (is_at_end)
        add_row(&account, member_number(process->memory, "stand_in_idle"),
                xstrdup("of these, idle in the pool fix's cache"));
    return account;
}

void memory_account_free(struct memory_account *account)
{
    free(account->title);
    json_decref(account->rows);
}

char *memory_describe_native_holder(const struct process *process)
{
    const json_t *latest = finding_latest(process->cause);
    const json_t *evidence = json_object_get(latest, "evidence");
    const json_t *largest = json_array_get(json_object_get(evidence, "holders"), 0);
    uint64_t growing = member_number(evidence, "growing");
    const json_t *holder =
        memory_find_holder(process, growing ? growing : member_number(largest, "holder"));
    const char *place = member_text(holder, "place");
    if (!strpbrk(place, ":(") || strstr(member_text(latest, "message"), place) ||
        (!growing && member_number(largest, "bytes") < member_number(evidence, "total") / 10))
        return NULL;
    return xasprintf("%s %s.",
                     growing ? "What grew was allocated" : "Its largest part was allocated",
                     member_text(holder, "origin"));
}

char *memory_describe_low_start(const struct process *process)
{
    const char *advice = member_text(process->low_start, "advice");
    return may_have_given_up(process)
               ? xasprintf("%s Whether that is why it failed, only its own output can tell.%s%s",
                           member_text(process->low_start, "message"), *advice ? " " : "", advice)
               : NULL;
}
