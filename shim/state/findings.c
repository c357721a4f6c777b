/* The findings, kept in the ring's pinned area. */
#include "state/findings.h"

#include "driver/log.h"
#include "format/note.h"
#include "format/stack.h"
#include "state/call_device.h"
#include "state/card_room.h"
#include "state/ledger_calls.h"
#include "state/notes.h"
#include "util/lock.h"
#include "util/stderr.h"
#include "util/units.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct draft {
    union ring_note note;
    char aside[ASIDE_SIZE];
    char printed_advice[sizeof((struct ring_finding *)0)->advice + ASIDE_SIZE];
};

static const struct ring *store;
atomic_uint awaited_recoveries;
static _Atomic uint64_t awaited_bytes[RECOVERY_BY_HOST_MEMORY + 1];
static atomic_int awaited_card; /* of RECOVERY_BY_DEVICE_MEMORY, or -1 if any memory will do */
static const char *printed_reasons[16];
static THREAD_LOCAL int news = -1;

void findings_start(const struct ring *ring)
{
    store = ring;
    awaited_recoveries = 0;
    memset((void *)printed_reasons, 0, sizeof printed_reasons);
}

static struct ring_finding *find(const char *id, enum outcome outcome)
{
    uint32_t count = store->header->finding_count;
    for (uint32_t i = 0; i < count; i++) {
        struct ring_finding *finding = &store->findings[i];
        if (finding->outcome == outcome && strcmp(finding->id, id) == 0)
            return finding;
    }
    return NULL;
}

static enum recovery recovery_by(const struct call *call)
{
    if (call->family == FAMILY_cuInit)
        return RECOVERY_BY_START;
    if (function_has(call->function, TRAIT_MAKES_CONTEXT))
        return RECOVERY_BY_CONTEXT;
    return function_has(call->function, TRAIT_PINS_HOST_MEMORY) ? RECOVERY_BY_HOST_MEMORY
                                                                : RECOVERY_BY_DEVICE_MEMORY;
}

static uint64_t size_asked(const struct call *call)
{
    return function_has(call->function, TRAIT_PINS_HOST_MEMORY) ? ARG(call, any, size)
                                                                : call_request_size(call);
}

/* A dying program still gets small allocations, so it has to get a good part of what it was
 * refused. Nobody can expect more than the card has: that was a probe. */
static uint64_t bytes_to_recover(const struct call *call)
{
    uint64_t asked = size_asked(call);
    int device = asked > 8 * MIB ? call_memory_device(call) : -1;
    size_t total;
    if (asked == 0 || (device >= 0 && PROBE(cuDeviceTotalMem_v2, &total, device) == CUDA_SUCCESS &&
                       asked > total))
        return MIB;
    return greatest(asked / 8, least(asked, MIB));
}

static bool is_awaited_memory(const struct call *call)
{
    int card = awaited_card;
    return !ledger_calls_is_captured(call) && (card < 0 || call_resident_device(call) == card);
}

static void await_recovery(const struct call *call)
{
    if (recovery_by(call) == RECOVERY_BY_DEVICE_MEMORY)
        awaited_card = call_resident_device(call);
    awaited_bytes[recovery_by(call)] = bytes_to_recover(call);
    awaited_recoveries |= 1U << recovery_by(call);
}

static void count(struct ring_finding *finding, const struct call *call)
{
    finding->count++;
    finding->latest_ns = monotonic_ns();
    if (finding->outcome != OUTCOME_UNREPAIRED)
        return;
    bool is_shortage = call->result == CUDA_ERROR_OUT_OF_MEMORY;
    if (is_shortage)
        finding->launches = ring_count_launches(store);
    finding->recovery = (uint16_t)(is_shortage ? recovery_by(call) : RECOVERY_NONE);
}

void findings_note_success(const struct call *call)
{
    if (LIKELY(!awaited_recoveries))
        return;
    enum recovery recovery = recovery_by(call);
    if (!(awaited_recoveries >> recovery & 1))
        return;
    uint64_t size = size_asked(call);
    if (recovery == RECOVERY_BY_DEVICE_MEMORY && (size == 0 || !is_awaited_memory(call)))
        return;
    if (recovery >= RECOVERY_BY_DEVICE_MEMORY &&
        (int64_t)(atomic_fetch_sub(&awaited_bytes[recovery], size) - size) > 0)
        return;
    awaited_recoveries &= ~(1U << recovery);
    for (uint32_t i = 0; i < store->header->finding_count; i++) {
        uint16_t expected = (uint16_t)recovery;
        atomic_compare_exchange_strong(&store->findings[i].recovery, &expected, RECOVERY_SEEN);
    }
}

static bool count_if_known(const char *id, enum outcome outcome, const struct call *call)
{
    struct ring_finding *finding = find(id, outcome);
    if (finding)
        count(finding, call);
    return finding != NULL;
}

bool findings_count_again(const char *id, const struct call *call)
{
    bool is_known = count_if_known(id, OUTCOME_UNREPAIRED, call);
    if (is_known && call->result == CUDA_ERROR_OUT_OF_MEMORY)
        await_recovery(call);
    return is_known;
}

bool findings_have_other_failure(const char *id, const struct call *call)
{
    static const char key[] = "\"error\":";
    const struct ring_finding *known = find(id, OUTCOME_UNREPAIRED);
    if (!known || call->result == CUDA_ERROR_OUT_OF_MEMORY ||
        strncmp(known->evidence, key, strlen(key)) != 0)
        return false;
    return function_has(call->function, TRAIT_LOADS_CODE | TRAIT_FINDS_KERNEL) ||
           strtoul(known->evidence + strlen(key), NULL, 10) != call->result ||
           (strcmp(id, "unknown-cause") == 0 &&
            function_table[known->function].family != call->family);
}

void findings_raise_peak(enum fix fix, uint64_t bytes)
{
    struct ring_finding *finding = find(fix_table[fix].name, OUTCOME_REPAIRED);
    uint64_t peak = 0;
    while (finding && peak < bytes &&
           !atomic_compare_exchange_weak(&finding->running_bytes, &peak, bytes))
        continue;
}

void findings_add_bytes_copied(enum fix fix, uint64_t bytes)
{
    struct ring_finding *finding = find(fix_table[fix].name, OUTCOME_REPAIRED);
    if (finding)
        finding->running_bytes += bytes;
}

static void append(char *text, size_t size, const char *format, va_list arguments)
{
    size_t length = strlen(text);
    vsnprintf(text + length, size - length, format, arguments);
}

void finding_add_cause(struct finding_builder *builder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(builder->finding->message, sizeof builder->finding->message, format, arguments);
    va_end(arguments);
}

void finding_add_advice(struct finding_builder *builder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(builder->finding->advice, sizeof builder->finding->advice, format, arguments);
    va_end(arguments);
}

bool finding_add_place(struct finding_builder *builder, const char *opening, stack_id stack)
{
    char buffer[200];
    struct text place = TEXT_IN(buffer);
    if (!stack_put_place(&place, store, stack))
        return false;
    finding_add_cause(builder, "%s%s", opening, text_string(&place));
    builder->has_place = true;
    return true;
}

/* " (out of memory, injected)" */
static void name_error(struct finding_builder *builder, CUresult error, bool is_injected)
{
    const char *name = enumerator_name(&own_schema, own_schema.results, (int32_t)error);
    char words[64];
    snprintf(words, sizeof words, "%s", name ? name + strlen("CUDA_ERROR_") : "");
    for (char *at = words; *at; at++)
        *at = (char)(*at == '_' ? ' ' : *at | 0x20);
    if (error == CUDA_ERROR_OUT_OF_MEMORY || error == CUDA_ERROR_NOT_SUPPORTED)
        finding_add_cause(builder, " (%s", words);
    else
        finding_add_cause(builder, " (error %d%s%s", (int)error, name ? ", " : "", words);
    finding_add_cause(builder, "%s)", is_injected ? ", injected" : "");
    json_put_unsigned_member(&builder->evidence, "error", error);
}

static bool begin_finding(struct finding_builder *builder, const char *id, enum fix fix,
                          const struct call *call, enum outcome outcome)
{
    struct draft *draft = calloc(1, sizeof *draft);
    if (!draft)
        return false;
    struct ring_finding *finding = &draft->note.finding;
    finding->first_ns = monotonic_ns();
    finding->function = call->function;
    finding->stack = call->stack;
    finding->outcome = (uint16_t)outcome;
    *builder = (struct finding_builder){
        .finding = finding, .aside = draft->aside, .fix = fix, .call = call};
    snprintf(builder->finding->id, sizeof builder->finding->id, "%s", id);
    builder->evidence = TEXT_IN(builder->finding->evidence);

    const char *symbol = function_name(call->function);
    bool has_failed = outcome == OUTCOME_UNREPAIRED && call->result != CUDA_SUCCESS;
    CUresult error = has_failed ? call->result : call->driver_result;
    const char *verb = outcome == OUTCOME_DEFERRED     ? "deferred "
                       : outcome == OUTCOME_UNREPAIRED ? ""
                       : error != CUDA_SUCCESS         ? "repaired "
                                                       : "at ";
    finding_add_cause(builder, "%s%.*s%s", verb, (int)strcspn(symbol, "_"), symbol,
                      has_failed ? " failed" : "");
    bool is_injected = call->is_injected || card_room_has_refused();
    if (error != CUDA_SUCCESS)
        name_error(builder, error, is_injected);
    else if (card_room_has_refused())
        finding_add_cause(builder, " (injected)");
    if (is_injected)
        text_put(&builder->evidence, ",\"injected\":true");
    finding_add_cause(builder, ": ");
    return true;
}

bool finding_begin_repair(struct finding_builder *builder, enum fix fix, const struct call *call,
                          enum outcome outcome)
{
    return !count_if_known(fix_table[fix].name, outcome, call) &&
           begin_finding(builder, fix_table[fix].name, fix, call, outcome);
}

bool finding_begin_failure(struct finding_builder *builder, const char *id, const struct call *call)
{
    if (call->result != CUDA_ERROR_OUT_OF_MEMORY)
        return !findings_count_again(id, call) &&
               begin_finding(builder, id, FIX_NONE, call, OUTCOME_UNREPAIRED);
    struct ring_finding *known = find(id, OUTCOME_UNREPAIRED);
    bool had_recovered = known && known->recovery == RECOVERY_SEEN;
    await_recovery(call);
    if (known)
        count(known, call);
    if (!begin_finding(builder, id, FIX_NONE, call, OUTCOME_UNREPAIRED))
        return false;
    builder->is_shortage = known != NULL;
    builder->follows_recovery = had_recovered;
    return true;
}

bool finding_begin_reading(struct finding_builder *builder, const char *id, const struct call *call)
{
    if (!begin_finding(builder, id, FIX_NONE, call, OUTCOME_UNREPAIRED))
        return false;
    builder->finding->message[0] = '\0';
    builder->is_shortage = true;
    return true;
}

void finding_set_reason(struct finding_builder *builder, const char *reason)
{
    builder->reason = reason;
    json_put_string_member(&builder->evidence, "reason", reason);
}

bool finding_begin_note(struct finding_builder *builder, const char *id, const struct call *call)
{
    if (!begin_finding(builder, id, FIX_NONE, call, OUTCOME_UNREPAIRED))
        return false;
    builder->is_note = true;
    return true;
}

static void add_spill_refusal(struct finding_builder *builder, const struct spill_refusal *refusal)
{
    finding_add_cause(builder, " It was not spilled: %s", refusal->reason);
    json_put_string_member(&builder->evidence, "not_spilled", refusal->name);
    if (refusal->kind == SPILL_LIMITED) {
        finding_add_cause(builder, " leaves room for only %s more",
                          describe_size(builder->call->spill_room).text);
        json_put_unsigned_member(&builder->evidence, "spill_room", builder->call->spill_room);
    }
    finding_add_cause(builder, ".");
    finding_add_advice(builder, "%s%s", refusal->advice[0] ? " " : "", refusal->advice);
}

/* Copying the driver's log is slow, and a quiet call may fail in a tight loop. */
static bool is_log_due(const struct finding_builder *builder)
{
    static atomic_uint readings;
    static _Atomic uint64_t latest_ns;
    uint64_t now_ns = builder->finding->first_ns;
    if (builder->is_note && readings >= 64 && now_ns - latest_ns < 10 * MILLISECOND)
        return false;
    readings += readings < 64;
    latest_ns = now_ns;
    return true;
}

/* What any failure may have, whatever its cause. */
static void add_circumstances(struct finding_builder *builder)
{
    if (!builder->has_place &&
        finding_add_place(builder, " The call was made at ", builder->call->stack))
        finding_add_cause(builder, ".");
    char words[200];
    if (is_log_due(builder) && driver_log_find(builder->call, words, sizeof words)) {
        finding_add_cause(builder, " The driver says: \"%s\".", words);
        json_put_string_member(&builder->evidence, "driver_log", words);
    }
    if (builder->call->spill_refusal)
        add_spill_refusal(builder, builder->call->spill_refusal);
    uint64_t waited_ns = builder->call->waited_in_vain_ns;
    if (waited_ns > 0) {
        finding_add_cause(builder, " cudafix waited %s, in vain.",
                          describe_duration(waited_ns).text);
        if (!builder->is_past_waiting)
            finding_add_advice(builder, " To wait longer, or never: CUDAFIX_WAIT=10m, or 0.");
        json_put_unsigned_member(&builder->evidence, "waited_ns", waited_ns);
    }
}

static void finish_text(struct finding_builder *builder)
{
    struct ring_finding *finding = builder->finding;
    if (finding->outcome == OUTCOME_UNREPAIRED && builder->call->result != CUDA_SUCCESS)
        add_circumstances(builder);
    if (fix_table[builder->fix].on_by_default)
        finding_add_advice(builder, " Turn off: CUDAFIX_FIXES=-%s", fix_table[builder->fix].name);
    else if (fix_table[builder->fix].selectable)
        finding_add_advice(builder, " Turn off: take %s out of CUDAFIX_FIXES", finding->id);

    /* Every member was put with a comma before it; evidence that was cut is not JSON. */
    const char *members = text_string(&builder->evidence);
    if (builder->evidence.error)
        finding->evidence[0] = '\0';
    else if (members[0])
        memmove(finding->evidence, members + 1, strlen(members));
}

/* Under LOCK_FINDINGS. It counts as printed from now on. */
static bool is_new_reason(const char *reason)
{
    for (size_t i = 0; reason && i < COUNT_OF(printed_reasons); i++) {
        if (!printed_reasons[i]) {
            printed_reasons[i] = reason;
            return true;
        }
        if (strcmp(printed_reasons[i], reason) == 0)
            break;
    }
    return false;
}

static void print(const struct finding_builder *builder)
{
    const struct ring_finding *finding = builder->finding;
    struct draft *draft = (struct draft *)builder->finding;
    stpcpy(stpcpy(draft->printed_advice, finding->advice), draft->aside);
    stderr_put_lines(finding->message, draft->printed_advice);
    news = news > (int)finding->outcome ? news : (int)finding->outcome;
}

static void store_shortage(struct finding_builder *builder)
{
    struct ring_memory *memory = store->memory;
    struct ring_finding *finding = builder->finding;
    const struct ring_finding *first = find(finding->id, OUTCOME_UNREPAIRED);
    finding->count = first ? first->count : 1;
    finding->latest_ns = first ? first->latest_ns : finding->first_ns;
    finding->first_ns = finding->latest_ns;
    lock_take(LOCK_FINDINGS);
    uint32_t index = 0;
    for (; index < memory->shortage_count; index++) {
        const struct ring_note_slot *slot = &memory->shortages[index];
        if (strcmp(slot->copies[slot->version & 1].finding.id, finding->id) == 0)
            break;
    }
    if (index < MOST_SHORTAGES) {
        note_write(&memory->shortages[index], &((struct draft *)finding)->note);
        memory->shortage_count = (uint32_t)greatest(memory->shortage_count, index + 1);
    }
    bool is_new = builder->follows_recovery && is_new_reason(builder->reason);
    lock_release(LOCK_FINDINGS);
    if (is_new)
        print(builder);
}

static void store_and_print(struct finding_builder *builder)
{
    const struct ring_finding *finding = builder->finding;
    lock_take(LOCK_FINDINGS);
    uint32_t index = store->header->finding_count;
    bool is_new = !count_if_known(finding->id, finding->outcome, builder->call) &&
                  index < store->finding_capacity;
    if (is_new) {
        memcpy(&store->findings[index], finding, sizeof *finding);
        count(&store->findings[index], builder->call);
        store->header->finding_count = index + 1;
        is_new_reason(builder->reason);
    }
    lock_release(LOCK_FINDINGS);

    if (is_new)
        print(builder);
}

void finding_store(struct finding_builder *builder)
{
    finish_text(builder);
    if (builder->is_note)
        notes_store(store, builder->finding);
    else if (builder->is_shortage)
        store_shortage(builder);
    else
        store_and_print(builder);
    free(builder->finding);
}

bool findings_take_news(enum outcome *outcome)
{
    if (news < 0)
        return false;
    *outcome = (enum outcome)news;
    news = -1;
    return true;
}
