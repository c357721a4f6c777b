/* Measures why a call may be out of memory: the card, or the address space. The fixes and the
 * explanations share these, so that they cannot disagree. */
#pragma once

#include "driver/call.h"
#include "machine/limits.h"
#include "state/card_room.h"
#include "util/text.h"

/* Of the call's device. False unless the current context, a running primary one or that of the
 * call's stream is on it. */
bool card_read(const struct call *call, struct card *card);

struct address_shortage {
    struct address_space space;
    uint64_t need; /* 0 where it cannot be known: before the driver has started */
};

/* Whether the address space is too small for CALL, which is out of memory. */
bool address_shortage_find(const struct call *call, struct address_shortage *shortage);

void address_shortage_put(struct text *evidence, const struct address_shortage *shortage);
