/* What the shim has to tell: each kind is printed once, stored in the ring, and counted after. */
#pragma once

#include "driver/call.h"
#include "format/ring.h"
#include "util/text.h"

#define ASIDE_SIZE 320

/* A finding being written. Its text is on the heap, since the program's stack may be small. */
struct finding_builder {
    struct ring_finding *finding;
    struct text evidence; /* takes json_put_*_member */
    char *aside;          /* about other people's processes: printed after the advice, not stored */
    enum fix fix;
    bool is_note;
    bool is_shortage; /* only its latest text is new: see finding_begin_failure */
    bool follows_recovery;
    bool has_place;       /* the message names a line already, or is not about its call's */
    bool is_past_waiting; /* a longer wait is no advice */
    const char *reason;
    const struct call *call;
};

/* Stores findings in RING from now on. */
void findings_start(const struct ring *ring);

/* Each is false, after counting it, when this kind of finding is already known, or without
 * memory. Otherwise the message starts with what happened to CALL, and the caller goes on to
 * finding_store. Out of memory is written anew each time, beside the finding, since programs probe
 * with it and only the last may be fatal. */
bool finding_begin_repair(struct finding_builder *builder, enum fix fix, const struct call *call,
                          enum outcome outcome);
bool finding_begin_failure(struct finding_builder *builder, const char *id,
                           const struct call *call);

/* Likewise for a note, which is written anew at each failure, and is neither printed nor news. */
bool finding_begin_note(struct finding_builder *builder, const char *id, const struct call *call);

/* Likewise for a reading of memory, which is kept with the shortages and has no opening words. */
bool finding_begin_reading(struct finding_builder *builder, const char *id,
                           const struct call *call);

/* Tells one kind of shortage from another. After a recovery, one with a new reason is printed too.
 * REASON is a literal. */
void finding_set_reason(struct finding_builder *builder, const char *reason);

/* Counts CALL under a failure that has been reported, and is false if there is none. */
bool findings_count_again(const char *id, const struct call *call);

/* Whether ID has been reported, but for another error than CALL's or perhaps other code; or for
 * another function, where the id says nothing of why. Never for out of memory, which is written
 * anew anyway. */
bool findings_have_other_failure(const char *id, const struct call *call);

/* Adds to the message: why it happened. */
void finding_add_cause(struct finding_builder *builder, const char *format, ...) PRINTF_LIKE(2);

/* Adds OPENING and the user's line to the message, where STACK has one; then it is true. */
bool finding_add_place(struct finding_builder *builder, const char *opening, stack_id stack);

/* Adds to the advice: what was done, and what to do. A repair's off switch is added for it. */
void finding_add_advice(struct finding_builder *builder, const char *format, ...) PRINTF_LIKE(2);

void finding_store(struct finding_builder *builder);

/* A bit for each enum recovery that a finding awaits. With none, the next function does nothing. */
extern atomic_uint awaited_recoveries __attribute__((visibility("hidden")));

/* After CALL has succeeded: it may show that the program has recovered from a shortage. */
void findings_note_success(const struct call *call);

/* Adds to the evidence of a repair that has been reported. */
void findings_add_bytes_copied(enum fix fix, uint64_t bytes);
void findings_raise_peak(enum fix fix, uint64_t bytes);

/* Whether this thread has stored a finding since it last asked, and the worst outcome if so. */
bool findings_take_news(enum outcome *outcome);
