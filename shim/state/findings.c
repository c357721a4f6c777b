/* The findings, kept in the ring's pinned area. */
#include "state/findings.h"

#include "common/say.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

static pthread_mutex_t lock; /* held to add a finding; readers need only the published count */
static const struct ring *store;
static THREAD_LOCAL int news = -1;

void findings_start(const struct ring *ring)
{
    pthread_mutex_init(&lock, NULL);
    store = ring;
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

static bool count_if_known(const char *id, enum outcome outcome)
{
    struct ring_finding *finding = find(id, outcome);
    if (finding)
        finding->count++;
    return finding != NULL;
}

void findings_add_bytes_copied(enum fix fix, uint64_t bytes)
{
    struct ring_finding *finding = find(fix_table[fix].name, OUTCOME_REPAIRED);
    if (finding)
        finding->bytes_copied += bytes;
}

static void append(char *text, size_t size, const char *format, va_list arguments)
{
    size_t length = strlen(text);
    vsnprintf(text + length, size - length, format, arguments);
}

void report_cause(struct report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(report->finding.message, sizeof report->finding.message, format, arguments);
    va_end(arguments);
}

void report_advice(struct report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(report->finding.advice, sizeof report->finding.advice, format, arguments);
    va_end(arguments);
}

/* " (out of memory, injected)" */
static void name_error(struct report *report, CUresult error, bool is_injected)
{
    const char *name = enumerator_name(&own_schema, own_schema.results, (int32_t)error);
    char words[64];
    snprintf(words, sizeof words, "%s", name ? name + strlen("CUDA_ERROR_") : "");
    for (char *at = words; *at; at++)
        *at = (char)(*at == '_' ? ' ' : *at | 0x20);
    if (error == CUDA_ERROR_OUT_OF_MEMORY || error == CUDA_ERROR_NOT_SUPPORTED)
        report_cause(report, " (%s", words);
    else
        report_cause(report, " (error %d%s%s", (int)error, name ? ", " : "", words);
    report_cause(report, "%s)", is_injected ? ", injected" : "");
    json_put_unsigned_member(&report->evidence, "error", error);
}

static bool open_report(struct report *report, const char *id, enum fix fix,
                        const struct call *call, enum outcome outcome)
{
    if (count_if_known(id, outcome))
        return false;
    *report = (struct report){
        .finding = {.count = 1, .function = call->function, .outcome = outcome}, .fix = fix};
    snprintf(report->finding.id, sizeof report->finding.id, "%s", id);
    report->evidence = TEXT_IN(report->finding.evidence);

    const char *symbol = function_name(call->function);
    bool has_failed = outcome == OUTCOME_UNREPAIRED && call->result != CUDA_SUCCESS;
    CUresult error = has_failed ? call->result : call->driver_result;
    const char *verb = outcome == OUTCOME_DEFERRED     ? "deferred "
                       : outcome == OUTCOME_UNREPAIRED ? ""
                       : error != CUDA_SUCCESS         ? "repaired "
                                                       : "at ";
    report_cause(report, "%s%.*s%s", verb, (int)strcspn(symbol, "_"), symbol,
                 has_failed ? " failed" : "");
    if (error != CUDA_SUCCESS)
        name_error(report, error, call->is_injected);
    if (call->is_injected)
        text_put(&report->evidence, ",\"injected\":true");
    report_cause(report, ": ");
    return true;
}

bool report_repair(struct report *report, enum fix fix, const struct call *call,
                   enum outcome outcome)
{
    return open_report(report, fix_table[fix].name, fix, call, outcome);
}

bool report_failure(struct report *report, const char *id, const struct call *call)
{
    return open_report(report, id, FIX_NONE, call, OUTCOME_UNREPAIRED);
}

void report_close(struct report *report)
{
    struct ring_finding *finding = &report->finding;
    if (fix_table[report->fix].on_by_default)
        report_advice(report, " Turn off: CUDAFIX_FIXES=-%s", fix_table[report->fix].name);
    else if (fix_table[report->fix].selectable)
        report_advice(report, " Turn off: take %s out of CUDAFIX_FIXES", finding->id);

    /* Every member was put with a comma before it; evidence that was cut is not JSON. */
    const char *members = text_string(&report->evidence);
    if (report->evidence.error)
        finding->evidence[0] = '\0';
    else if (members[0])
        memmove(finding->evidence, members + 1, strlen(members));

    pthread_mutex_lock(&lock);
    uint32_t count = store->header->finding_count;
    bool is_new = !count_if_known(finding->id, finding->outcome) && count < store->finding_capacity;
    if (is_new) {
        memcpy(&store->findings[count], finding, sizeof *finding);
        store->header->finding_count = count + 1;
    }
    pthread_mutex_unlock(&lock);

    if (is_new) {
        say_lines(finding->message, finding->advice);
        news = news > (int)finding->outcome ? news : (int)finding->outcome;
    }
}

bool findings_take_news(enum outcome *outcome)
{
    if (news < 0)
        return false;
    *outcome = (enum outcome)news;
    news = -1;
    return true;
}
