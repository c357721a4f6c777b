/* Only a process's first reading counts, and only where others have taken a good part of the card.
 */
#include "explain/low_start.h"

#include "explain/card_account.h"
#include "state/holders.h"
#include "state/ledger.h"
#include "util/units.h"

/* vLLM asks for about nine tenths of the card by default. */
#define NOTABLE_SHARE 16

/* More than a context takes. */
#define LEAST_NOTABLE (3 * GIB / 2)

void low_start_note(struct call *call)
{
    atomic_uint *has_asked = &holders_ring()->memory->has_first_reading;
    if (*has_asked || atomic_exchange(has_asked, true))
        return;
    struct card card;
    struct finding_builder builder;
    if (!card_read(call, &card))
        return;
    uint64_t others = saturating_sub(card.total - card.free, card.own);
    if (others < greatest(card.total / NOTABLE_SHARE, LEAST_NOTABLE) || others < card.own ||
        !finding_begin_reading(&builder, "low-start", call))
        return;
    struct card_account account;
    card_account_read(&account, card, true, monotonic_ns());
    finding_add_cause(&builder, "When it first asked, GPU %d had %s of %s free.", card.device,
                      describe_size(card.free).text, describe_size(card.total).text);
    card_account_describe_others(&account, &builder);
    if (holders_find_frameworks() >> FRAMEWORK_VLLM & 1)
        finding_add_advice(&builder, "vLLM does not start with less free than "
                                     "--gpu-memory-utilization of the whole card.");
    finding_store(&builder);
}
