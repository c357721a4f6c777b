/* Ranks the holders, and writes them and their history as JSON. */
#include "format/holders.h"

#include "format/record.h"

#define MOST_LISTED 16
#define MOST_LISTED_LIBRARIES 8

static size_t count_holders(const struct ring_holders *holders)
{
    return least(holders->count, MOST_HOLDERS);
}

/* Returns the new count. */
static size_t insert_share(struct share *shares, size_t count, size_t most, struct share share)
{
    if (share.bytes == 0 || (count == most && shares[most - 1].bytes >= share.bytes))
        return count;
    size_t at = least(count, most - 1);
    for (; at > 0 && shares[at - 1].bytes < share.bytes; at--)
        shares[at] = shares[at - 1];
    shares[at] = share;
    return least(count + 1, most);
}

static bool is_on(const struct ring_holder *holder, int device)
{
    return device == ANY_DEVICE || holder->device == device;
}

size_t holders_find_largest(const struct ring_holders *holders, int device, struct share *shares,
                            size_t most)
{
    size_t count = 0;
    for (unsigned i = 0, end = (unsigned)count_holders(holders); i < end; i++) {
        const struct ring_holder *holder = &holders->items[i];
        if (is_on(holder, device))
            count =
                insert_share(shares, count, most, (struct share){i, holder->bytes, holder->count});
    }
    return count;
}

size_t holders_find_largest_libraries(const struct ring_holders *holders, int device,
                                      struct share *shares, size_t most)
{
    uint64_t bytes[MOST_HOLDER_LIBRARIES] = {0};
    uint32_t counts[MOST_HOLDER_LIBRARIES] = {0};
    for (size_t i = 0, end = count_holders(holders); i < end; i++) {
        const struct ring_holder *holder = &holders->items[i];
        if (is_on(holder, device)) {
            bytes[holder->library % MOST_HOLDER_LIBRARIES] += holder->bytes;
            counts[holder->library % MOST_HOLDER_LIBRARIES] += (uint32_t)holder->count;
        }
    }
    size_t count = 0;
    for (unsigned i = 0; i < MOST_HOLDER_LIBRARIES; i++)
        count = insert_share(shares, count, most, (struct share){i, bytes[i], counts[i]});
    return count;
}

static uint64_t time_of(const struct ring *ring, uint64_t ticks)
{
    return ring_time_ns(ring, ticks, ring->header->ns_per_tick);
}

uint64_t holder_age_ns(const struct ring *ring, const struct ring_holder *holder, uint64_t now_ns)
{
    uint64_t count = holder->count;
    uint64_t mean = count ? holder->time_sum / count << AGE_SHIFT : 0;
    return count ? saturating_sub(now_ns, time_of(ring, greatest(mean, holder->since))) : 0;
}

static void put_library(struct text *text, const struct ring_holders *holders, unsigned library)
{
    json_put_key(text, "library");
    json_put_string(text, holders->libraries[library % MOST_HOLDER_LIBRARIES], HOLDER_LIBRARY_SIZE);
}

void holder_put_members(struct text *text, const struct ring *ring, unsigned index, uint64_t now_ns)
{
    const struct ring_holder *holder = &ring->memory->holders.items[index];
    json_put_unsigned_member(text, "holder", index + 1);
    put_library(text, &ring->memory->holders, holder->library);
    json_put_unsigned_member(text, "bytes", holder->bytes);
    json_put_unsigned_member(text, "count", holder->count);
    json_put_unsigned_member(text, "age_ns", holder_age_ns(ring, holder, now_ns));
}

void holders_put_libraries(struct text *text, const struct ring_holders *holders, int device,
                           size_t most)
{
    struct share shares[MOST_LISTED_LIBRARIES];
    size_t count =
        holders_find_largest_libraries(holders, device, shares, least(most, COUNT_OF(shares)));
    text_put(text, ",\"libraries\":[");
    for (size_t i = 0; i < count; i++) {
        text_put(text, i > 0 ? ",{" : "{");
        put_library(text, holders, shares[i].index);
        json_put_unsigned_member(text, "bytes", shares[i].bytes);
        json_put_unsigned_member(text, "count", shares[i].count);
        text_put(text, "}");
    }
    text_put(text, "]");
}

static void choose(uint64_t *chosen, unsigned index)
{
    chosen[index / 64] |= UINT64_C(1) << index % 64;
}

void holders_choose(const struct ring_holders *holders, uint64_t chosen[MOST_HOLDERS / 64])
{
    struct share shares[MOST_LISTED];
    memset(chosen, 0, MOST_HOLDERS / 8);
    size_t count = holders_find_largest(holders, ANY_DEVICE, shares, MOST_LISTED);
    while (count > 0)
        choose(chosen, shares[--count].index);
    for (unsigned i = 0, end = (unsigned)count_holders(holders); i < end; i++) {
        count = insert_share(shares, count, MOST_LISTED,
                             (struct share){i, holders->items[i].peak_bytes, 0});
        if (holders->items[i].is_cited)
            choose(chosen, i);
    }
    while (count > 0)
        choose(chosen, shares[--count].index);
}

static void put_number(struct text *text, uint64_t number)
{
    text_put(text, ",");
    json_put_unsigned(text, number);
}

static void open_sample(struct text *text, uint64_t time_ns, uint64_t bytes, uint64_t peak_bytes)
{
    text_put(text, "[");
    json_put_unsigned(text, time_ns);
    put_number(text, bytes);
    put_number(text, greatest(bytes, peak_bytes));
}

/* The last one is what is held now. */
static void put_samples(struct text *text, const struct ring *ring)
{
    const struct ring_history *history = &ring->memory->history;
    uint64_t previous = 0;
    text_put(text, ",\"samples\":[");
    for (size_t i = 0; i < least(history->sample_count, MOST_SAMPLES); i++) {
        const struct ring_sample *sample = &history->samples[i];
        uint64_t ticks = sample->ticks;
        if (ticks <= previous)
            continue;
        previous = ticks;
        open_sample(text, time_of(ring, ticks), sample->bytes, sample->peak_bytes);
        for (size_t k = 0; k < SAMPLE_HOLDERS && sample->holders[k]; k++) {
            uint64_t word = sample->holders[k];
            put_number(text, sample_holder_number(word));
            put_number(text, sample_holder_bytes(word));
        }
        text_put(text, "],");
    }
    struct share shares[SAMPLE_HOLDERS];
    size_t count = holders_find_largest(&ring->memory->holders, ANY_DEVICE, shares, SAMPLE_HOLDERS);
    open_sample(text, time_of(ring, greatest(history->changed_at, previous)),
                ring->header->held_bytes, history->peak_bytes);
    for (size_t k = 0; k < count; k++) {
        put_number(text, shares[k].index + 1);
        put_number(text, shares[k].bytes);
    }
    text_put(text, "]]");
}

static void put_marks(struct text *text, const struct ring *ring)
{
    const struct ring_history *history = &ring->memory->history;
    uint64_t previous = 0;
    text_put(text, ",\"marks\":[");
    for (size_t i = 0; i < least(history->mark_count, MOST_KEPT_MARKS); i++) {
        const struct ring_kept_mark *mark = &history->marks[i];
        uint64_t ticks = mark->ticks;
        uint64_t label[COUNT_OF(mark->label)];
        if (ticks <= previous)
            continue;
        for (size_t k = 0; k < COUNT_OF(label); k++)
            label[k] = mark->label[k];
        text_put(text, previous ? ",{" : "{");
        json_put_unsigned_member(text, "t_ns", time_of(ring, previous = ticks));
        json_put_key(text, "label");
        json_put_string(text, (const char *)label, sizeof label);
        text_put(text, "}");
    }
    text_put(text, "]");
}

void holders_put_history(struct text *text, const struct ring *ring, bool has_samples)
{
    const struct ring_holders *holders = &ring->memory->holders;
    text_put(text, "{\"type\":\"memory\"");
    holders_put_libraries(text, holders, ANY_DEVICE, MOST_LISTED_LIBRARIES);
    if (holders->stand_in_bytes > 0)
        json_put_unsigned_member(text, "stand_in_idle",
                                 saturating_sub(holders->stand_in_bytes, holders->stand_in_used));
    if (has_samples) {
        put_samples(text, ring);
        put_marks(text, ring);
    }
    text_put(text, "}\n");
}
