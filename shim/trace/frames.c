/* Two chained hash tables over what is in the ring. Their links grow from one end, so a program
 * with few stacks touches few pages. */
#include "trace/frames.h"

#include "util/hash_word.h"

#define BUCKETS 1024
#define MOST_TEXTS 32767
#define NO_ROOM UINT32_MAX

static struct ring_stacks *stacks;

/* Frames and texts are numbered from 1, and 0 ends a chain. */
static struct {
    uint16_t first_frames[BUCKETS];
    uint16_t first_texts[BUCKETS];
    uint16_t text_count;
} heads;
static uint16_t next_frames[MOST_FRAMES + 1];
static struct {
    uint32_t offset;
    uint16_t next;
} texts[MOST_TEXTS + 1];

void frames_start(struct ring_stacks *new_stacks)
{
    if (stacks)
        memset(&heads, 0, sizeof heads);
    stacks = new_stacks;
}

static uint32_t add_text(const char *text)
{
    uint64_t hash = 0;
    size_t size = strlen(text) + 1;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, text + at, least(size - at, sizeof word));
        hash = hash_mix(hash, word);
    }
    uint16_t *first = &heads.first_texts[hash % BUCKETS];
    for (uint16_t number = *first; number; number = texts[number].next)
        if (strcmp(stacks->text + texts[number].offset, text) == 0)
            return texts[number].offset;
    uint32_t offset = stacks->text_length;
    if (heads.text_count == MOST_TEXTS || offset + size > STACK_TEXT_SIZE)
        return NO_ROOM;
    memcpy(stacks->text + offset, text, size);
    stacks->text_length = (uint32_t)(offset + size);
    uint16_t number = ++heads.text_count;
    texts[number].offset = offset;
    texts[number].next = *first;
    *first = number;
    return offset;
}

stack_id frames_add(stack_id caller, enum frame_kind kind, const char *file, const char *function,
                    uint32_t line)
{
    struct ring_frame frame = {caller, kind, add_text(file), add_text(function), line};
    if (frame.file == NO_ROOM || frame.function == NO_ROOM)
        return 0;
    uint64_t hash = hash_mix(hash_mix(0, (uint64_t)caller << 32 | frame.file),
                             (uint64_t)frame.function << 32 | line);
    uint16_t *first = &heads.first_frames[hash % BUCKETS];
    for (stack_id number = *first; number; number = next_frames[number])
        if (memcmp(&stacks->frames[number - 1], &frame, sizeof frame) == 0)
            return number;
    uint32_t count = stacks->frame_count;
    if (count >= MOST_FRAMES)
        return 0;
    stacks->frames[count++] = frame;
    stacks->frame_count = count;
    next_frames[count] = *first;
    *first = (stack_id)count;
    return (stack_id)count;
}
