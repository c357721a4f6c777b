/* Whatever no reading explains is called unaccounted for, and is never added to anyone's share. */
#include "explain/card_account.h"

#include "format/stack.h"
#include "machine/platform.h"
#include "state/holders.h"
#include "state/ledger.h"
#include "util/units.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* A context, its modules and their stacks take 0.5 to 1.5 GiB of an 80 GiB card. */
#define MOST_UNSEEN (2 * GIB)

/* Processes come and go between NVML's reading and the driver's. */
#define READING_SLACK (256 * MIB)

#define MOST_SPOKEN_HOLDERS 2
#define MOST_NAMED_LIBRARIES 4

static struct card_users users;
static _Atomic pid_t reader; /* publishes them, and is another's after a fork */

/* In a container NVML's pids may be the host's. Then this process is the one nearest to what it is
 * known to hold. Returns the count where it is not listed. */
static unsigned find_own(const struct nvml_reading *reading, uint64_t own, bool has_context)
{
    unsigned nearest = reading->user_count;
    for (unsigned i = 0; i < reading->user_count; i++) {
        uint64_t bytes = reading->users[i].bytes;
        if (reading->users[i].pid == (unsigned)getpid())
            return i;
        if (has_context && bytes > own && bytes - own <= MOST_UNSEEN)
            nearest = i;
    }
    return nearest;
}

static void add_user(const struct card_user *user, bool has_local_pids)
{
    struct relative relative = has_local_pids ? relative_read(user->pid) : (struct relative){0};
    if (users.count < MOST_NAMED_USERS) {
        users.largest[users.count].user = *user;
        users.largest[users.count].relative = relative;
    }
    users.count++;
    users.unsized += user->bytes == 0;
    users.bytes += user->bytes;
    users.rank_count += relative.relation == RELATION_RANK;
    users.rank_bytes += relative.relation == RELATION_RANK ? user->bytes : 0;
    users.parent_bytes += relative.relation == RELATION_PARENT ? user->bytes : 0;
    users.child_bytes += relative.relation == RELATION_CHILD ? user->bytes : 0;
}

/* CARD is the driver's own figures, or NULL without a context. */
static const struct nvml_reading *read_users(int device, uint64_t own, const struct card *card)
{
    bool has_context = card != NULL;
    const struct nvml_reading *reading = device_read_nvml(device);
    if (!reading)
        return NULL;
    unsigned self = find_own(reading, own, has_context);
    bool is_listed = self < reading->user_count;
    users = (struct card_users){
        .device = device,
        .read_ns = monotonic_ns(),
        .rest =
            saturating_sub(card ? card->total - card->free : reading->total - reading->free, own),
        .is_slice = reading->is_slice,
        .knows_own = is_listed ? reading->users[self].bytes > 0 : !has_context,
        .own_unseen = is_listed ? saturating_sub(reading->users[self].bytes, own) : 0,
        .gpu_count = reading->gpu_count};
    bool has_local_pids =
        is_listed ? reading->users[self].pid == (unsigned)getpid() : !platform_is_container();
    for (unsigned i = 0; i < reading->user_count; i++)
        if (i != self)
            add_user(&reading->users[i], has_local_pids);
    reader = getpid();
    return reading;
}

bool card_read_without_context(int device, struct card *card)
{
    uint64_t own = card_own(device);
    const struct nvml_reading *reading = read_users(device, own, NULL);
    if (!reading || reading->total == 0)
        return false;
    *card =
        (struct card){.device = device, .total = reading->total, .free = reading->free, .own = own};
    card_room_apply(card);
    return true;
}

/* One whose name could be read is in this PID namespace. */
static bool has_user_ended(void)
{
    for (unsigned i = 0; i < least(users.count, MOST_NAMED_USERS); i++)
        if (users.largest[i].relative.name[0] && kill((pid_t)users.largest[i].user.pid, 0) != 0 &&
            errno == ESRCH)
            return true;
    return false;
}

/* This process's own allocations change what is free too, and say nothing about the others. */
static bool has_rest_changed(uint64_t rest, uint64_t total)
{
    return greatest(rest, users.rest) - least(rest, users.rest) >
           greatest(total / 32, READING_SLACK);
}

/* "all" for the whole. */
static struct phrase describe_part(uint64_t part, uint64_t whole)
{
    return part == whole ? (struct phrase){"all"} : describe_size(part);
}

void card_account_read(struct card_account *account, struct card card, bool may_start_nvml,
                       uint64_t since_ns)
{
    const struct ring_holders *holders = &holders_ring()->memory->holders;
    if (may_start_nvml && !reader && !card.is_injected)
        read_users(card.device, card.own, &card);
    uint64_t allocated = least(ledger_held(card.device), card.own);
    uint64_t rest = saturating_sub(card.total - card.free, card.own + card.withheld);
    bool has_reading = reader && !card.is_injected;
    bool is_current = has_reading && reader == getpid() && users.device == card.device &&
                      users.bytes + users.own_unseen <= rest + READING_SLACK &&
                      !has_rest_changed(rest, card.total) && !has_user_ended();
    *account = (struct card_account){
        .card = card,
        .allocated = allocated,
        .stand_in_idle = ledger_idle_in_stand_in(card.device),
        .pool_idle = card.own - allocated,
        .users = is_current ? &users : NULL,
        .reading_age_ns = has_reading ? saturating_sub(since_ns, users.read_ns) : 0,
        .unaccounted = saturating_sub(rest, is_current ? users.bytes + users.own_unseen : 0)};
    account->holder_count =
        holders_find_largest(holders, card.device, account->holders, MOST_NAMED_HOLDERS);
}

void holder_describe(struct finding_builder *builder, unsigned index)
{
    const struct ring_holders *holders = &holders_ring()->memory->holders;
    const struct ring_holder *holder = &holders->items[index];
    const char *library = holders->libraries[holder->library];
    if (!finding_add_place(builder, "", holder->stack))
        finding_add_cause(builder, "%s%s", holder->stack ? "one place in " : "",
                          *library ? library : "other places");
    else if (holder->library > FRAMEWORK_NONE && holder->library < FRAMEWORK_COUNT)
        finding_add_cause(builder, " (%s)", library);
}

/* Only the command can find a native caller's line. */
static bool has_name(const struct ring_holder *holder)
{
    const struct ring_frame *frame = stack_frame(holders_ring(), holder->stack);
    return (frame && frame->kind == FRAME_PYTHON) ||
           (holder->library > FRAMEWORK_NONE && holder->library < FRAMEWORK_COUNT);
}

static void describe_holders(const struct card_account *account, struct finding_builder *builder)
{
    const struct ring *ring = holders_ring();
    struct text *evidence = &builder->evidence;
    uint64_t now_ns = monotonic_ns();
    unsigned spoken = 0;
    text_put(evidence, ",\"holders\":[");
    for (size_t i = 0; i < account->holder_count; i++) {
        const struct share *share = &account->holders[i];
        struct ring_holder *holder = &ring->memory->holders.items[share->index];
        holder->is_cited = true;
        text_put(evidence, i > 0 ? ",{" : "{");
        holder_put_members(evidence, ring, share->index, now_ns);
        text_put(evidence, "}");
        if (i >= MOST_SPOKEN_HOLDERS || share->bytes < account->allocated / 10 || !has_name(holder))
            continue;
        finding_add_cause(builder, "%s%s%s from ", spoken > 0 ? " and " : ", ",
                          describe_part(share->bytes, account->allocated).text,
                          spoken > 0 ? "" : " of it");
        spoken++;
        holder_describe(builder, share->index);
    }
    text_put(evidence, "]");
    holders_put_libraries(evidence, &ring->memory->holders, account->card.device,
                          MOST_NAMED_LIBRARIES);
}

/* The names go to stderr and to a key of their own, which is all that redaction has to drop. */
static void list_largest(const struct card_users *known, struct finding_builder *builder)
{
    static const char relations[][8] = {"", "parent", "child", "rank"};
    struct text aside = {.data = builder->aside, .capacity = ASIDE_SIZE, .fd = -1};
    struct text *evidence = &builder->evidence;
    text_put(evidence, ",\"processes\":[");
    for (unsigned i = 0; i < least(known->count, MOST_NAMED_USERS); i++) {
        const struct card_user *user = &known->largest[i].user;
        const struct relative *relative = &known->largest[i].relative;
        char item[112];
        text_put(evidence, i > 0 ? ",{" : "{");
        json_put_unsigned_member(evidence, "pid", user->pid);
        json_put_string_member(evidence, "name", relative->name);
        json_put_unsigned_member(evidence, "bytes", user->bytes);
        if (user->is_graphics)
            text_put(evidence, ",\"graphics\":true");
        if (relative->relation != RELATION_NONE)
            json_put_string_member(evidence, "relation", relations[relative->relation]);
        if (relative->relation == RELATION_RANK)
            json_put_unsigned_member(evidence, "rank", relative->rank);
        text_put(evidence, "}");
        snprintf(item, sizeof item, "%s pid %u%s%s, %s", i > 0 ? ";" : " Holding most:", user->pid,
                 relative->name[0] ? " " : "", relative->name,
                 user->bytes ? describe_size(user->bytes).text : "an unknown amount");
        text_put(&aside, item);
    }
    text_put(evidence, "]");
    text_put(&aside, ".");
    text_string(&aside);
}

static void describe_relatives(const struct card_users *known, struct finding_builder *builder)
{
    if (known->rank_count > 0) {
        finding_add_cause(builder, ", %s of it in %u other rank%s of this job",
                          describe_part(known->rank_bytes, known->bytes).text, known->rank_count,
                          known->rank_count == 1 ? "" : "s");
        json_put_unsigned_member(&builder->evidence, "held_by_ranks", known->rank_bytes);
    }
    if (known->parent_bytes > 0)
        finding_add_cause(builder, ", %s of it in this process's parent",
                          describe_part(known->parent_bytes, known->bytes).text);
    if (known->child_bytes > 0)
        finding_add_cause(builder, ", %s of it in this process's children",
                          describe_part(known->child_bytes, known->bytes).text);
}

static void describe_users(const struct card_users *known, struct finding_builder *builder)
{
    unsigned sized = known->count - known->unsized;
    if (sized > 0) {
        finding_add_cause(builder, " %u other process%s %s", sized,
                          sized == 1 ? " holds" : "es hold", describe_size(known->bytes).text);
        describe_relatives(known, builder);
        finding_add_cause(builder, ".");
        json_put_unsigned_member(&builder->evidence, "held_by_others", known->bytes);
    }
    if (known->unsized > 0)
        finding_add_cause(builder, " NVML lists %u process%s without a figure.", known->unsized,
                          known->unsized == 1 ? "" : "es");
    if (known->count > 0)
        list_largest(known, builder);
}

static void describe_age(const struct card_account *account, struct finding_builder *builder)
{
    finding_add_cause(builder, " NVML was read %s before this failure%s.",
                      describe_duration(account->reading_age_ns).text,
                      account->users                         ? ""
                      : users.device == account->card.device ? ", and that is out of date"
                                                             : ", for another GPU");
    json_put_unsigned_member(&builder->evidence, "reading_age_ns", account->reading_age_ns);
}

static void describe_injected(const struct card_account *account, struct finding_builder *builder)
{
    uint64_t withheld = account->card.withheld;
    finding_add_cause(builder, " This card is injected, by card:room");
    if (withheld > 0)
        finding_add_cause(builder, ", which withholds %s", describe_size(withheld).text);
    finding_add_cause(builder, ".");
    json_put_unsigned_member(&builder->evidence, "withheld", withheld);
    if (account->unaccounted > READING_SLACK)
        finding_add_cause(builder, " %s is unaccounted for.",
                          describe_size(account->unaccounted).text);
}

void card_account_describe_others(const struct card_account *account,
                                  struct finding_builder *builder)
{
    const struct card_users *known = account->users;
    struct text *evidence = &builder->evidence;
    json_put_unsigned_member(evidence, "device", (uint64_t)account->card.device);
    json_put_unsigned_member(evidence, "free", account->card.free);
    json_put_unsigned_member(evidence, "total", account->card.total);
    json_put_unsigned_member(evidence, "held", account->card.own);
    json_put_unsigned_member(evidence, "unaccounted", account->unaccounted);
    if (known && known->knows_own)
        json_put_unsigned_member(evidence, "contexts", known->own_unseen);
    if (known && known->is_slice) {
        finding_add_cause(builder, " These are the figures of its MIG slice.");
        text_put(evidence, ",\"mig\":true");
    }
    if (known)
        describe_users(known, builder);
    if (account->card.is_injected)
        describe_injected(account, builder);
    else if (!known || !known->knows_own)
        finding_add_cause(builder, " The remaining %s is unaccounted for: its own contexts, or %s.",
                          describe_size(account->unaccounted).text,
                          known ? "processes that NVML hides" : "other processes");
    else if (account->unaccounted > READING_SLACK)
        finding_add_cause(builder, " %s is unaccounted for.",
                          describe_size(account->unaccounted).text);
    else if (known->count == 0)
        finding_add_cause(builder, " No other process uses the card.");
    if (account->reading_age_ns > 0)
        describe_age(account, builder);
}

void card_account_describe(const struct card_account *account, struct finding_builder *builder)
{
    finding_add_cause(builder, " This process has allocated %s",
                      describe_size(account->allocated).text);
    describe_holders(account, builder);
    finding_add_cause(builder, ".");
    if (account->stand_in_idle > 0) {
        finding_add_cause(builder, " Of that, %s is idle in the pool fix's cache.",
                          describe_size(account->stand_in_idle).text);
        json_put_unsigned_member(&builder->evidence, "stand_in_idle", account->stand_in_idle);
    }
    if (account->pool_idle > 0) {
        finding_add_cause(builder, " The driver's pools keep %s more, idle.",
                          describe_size(account->pool_idle).text);
        json_put_unsigned_member(&builder->evidence, "pool_idle", account->pool_idle);
    }
    card_account_describe_others(account, builder);
}
