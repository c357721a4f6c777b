/* Which repairs are on, and which of them each function goes to. */
#include "fix/repair.h"

#include "config/settings.h"

#define FIX(constant, name, usually, code, summary) extern const struct repair code; /* NOLINT */
#include "config/fix_rows.h"
#undef FIX

static const struct repair *const repairs[FIX_COUNT] = {
#define FIX(constant, name, usually, code, summary) [constant] = &(code),
#include "config/fix_rows.h"
#undef FIX
};

/* Sets of repairs, each by the FIX_BIT of its first row. */
static uint32_t active;
static struct {
    uint32_t before;
    uint32_t on_failure;
    uint32_t after;
} claimants[FUNCTION_COUNT];

static enum fix find_first_row(const struct repair *repair)
{
    enum fix fix = FIX_NONE;
    while (repairs[fix] != repair)
        fix++;
    return fix;
}

static const struct repair *first_of(uint32_t set)
{
    return repairs[__builtin_ctz(set)];
}

void repairs_start(void)
{
    active = 0;
    for (enum fix fix = FIX_NONE + 1; fix < FIX_COUNT; fix++)
        if (fix_is_on(fix) || !fix_table[fix].selectable || repairs[fix]->explains_itself)
            active |= FIX_BIT(find_first_row(repairs[fix]));

    memset(claimants, 0, sizeof claimants);
    for (uint32_t rest = active; rest; rest &= rest - 1) {
        const struct repair *repair = first_of(rest);
        uint32_t bit = rest & -rest;
        for (enum function function = 0; function < FUNCTION_COUNT && repair->claims; function++) {
            unsigned hooks = repair->claims(function);
            claimants[function].before |= hooks & HOOK_BEFORE ? bit : 0;
            claimants[function].on_failure |= hooks & HOOK_FAILURE ? bit : 0;
            claimants[function].after |= hooks & HOOK_AFTER ? bit : 0;
        }
    }
}

void repairs_reset_in_child(void)
{
    for (uint32_t rest = active; rest; rest &= rest - 1)
        if (first_of(rest)->reset_in_child)
            first_of(rest)->reset_in_child();
}

bool repairs_watch(enum function function)
{
    return !repairs_watch_only(function, 0);
}

bool repairs_watch_only(enum function function, uint32_t fixes)
{
    return ((claimants[function].before | claimants[function].after) & ~fixes) == 0;
}

void repairs_at_first_call(const struct call *call)
{
    for (uint32_t rest = active; rest; rest &= rest - 1)
        if (first_of(rest)->at_first_call)
            first_of(rest)->at_first_call(call);
}

void repairs_before(struct call *call)
{
    for (uint32_t rest = claimants[call->function].before; rest && !call->is_answered;
         rest &= rest - 1)
        first_of(rest)->before(call);
}

void repairs_on_failure(struct call *call)
{
    for (uint32_t rest = claimants[call->function].on_failure;
         rest && !call->is_answered && call->result != CUDA_SUCCESS; rest &= rest - 1)
        first_of(rest)->on_failure(call);
}

void repairs_after(struct call *call)
{
    for (uint32_t rest = claimants[call->function].after; rest; rest &= rest - 1)
        first_of(rest)->after(call);
}

bool repairs_have_explained(const struct call *call)
{
    return call->is_answered && call->fix != FIX_NONE && repairs[call->fix]->explains_itself;
}

bool repairs_reclaim(void)
{
    bool has_reclaimed = false;
    for (uint32_t rest = active; rest; rest &= rest - 1)
        if (first_of(rest)->reclaim)
            has_reclaimed |= first_of(rest)->reclaim();
    return has_reclaimed;
}
