/* A ring that is written while it is copied. The linker sends each chunk_copy through this file,
 * where a simulated writer takes its turn. */
#include "cli/traces/ring_copy.h"
#include "format/dump.h"
#include "support/testing.h"

#define CHUNKS 64
#define IDLE_CHUNK 20 /* its thread holds it, so the others pass it by */

static struct ring_header header;
static struct ring_chunk chunks[CHUNKS];
static const struct ring ring = {
    .header = &header, .chunks = chunks, .chunk_count = CHUNKS, .used_chunks = CHUNKS};
static uint64_t tickets;
static int copies_until_turn;
static uint64_t turn_length;

static void write_chunks(uint64_t count)
{
    for (; count > 0; count--, tickets++)
        if (tickets % CHUNKS != IDLE_CHUNK || tickets < CHUNKS)
            chunks[tickets % CHUNKS].sequence = tickets + 1;
}

__typeof__(chunk_copy) __real_chunk_copy, __wrap_chunk_copy;

bool __wrap_chunk_copy(struct ring_chunk *copy, const struct ring_chunk *chunk, uint64_t sequence)
{
    if (copies_until_turn-- == 0)
        write_chunks(turn_length);
    return __real_chunk_copy(copy, chunk, sequence);
}

/* After ten laps, the writer goes on by LENGTH chunks once half have been copied. Returns how many
 * chunks the dump then lists. */
static size_t copy_beside_writer(uint64_t length, uint64_t *oldest, uint64_t *lapped)
{
    struct ring_copy copy;
    struct dump dump;
    tickets = 0;
    write_chunks(10 * CHUNKS);
    copies_until_turn = CHUNKS / 2;
    turn_length = length;
    assert_int_equal(ring_copy_make(&copy, &ring), 0);
    assert_int_equal(dump_open(&dump, &copy.ring), 0);
    dump_list(&dump, NULL);
    *oldest = dump.chunks[0].key;
    *lapped = dump.lapped;
    dump_close(&dump);
    ring_copy_free(&copy);
    return dump.chunk_count;
}

TEST(no_call_before_a_chunk_that_was_overwritten_counts_as_unbroken)
{
    uint64_t oldest;
    uint64_t lapped;
    assert_int_equal(copy_beside_writer(8, &oldest, &lapped), CHUNKS - 8);
    assert_int_equal(oldest, IDLE_CHUNK + 1);
    assert_int_equal(lapped, 9 * CHUNKS + 8);
}

TEST(a_ring_that_went_round_meanwhile_is_copied_again)
{
    uint64_t oldest;
    uint64_t lapped;
    assert_int_equal(copy_beside_writer(3 * CHUNKS, &oldest, &lapped), CHUNKS);
    assert_int_equal(lapped, 12 * CHUNKS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_call_before_a_chunk_that_was_overwritten_counts_as_unbroken),
        cmocka_unit_test(a_ring_that_went_round_meanwhile_is_copied_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
