/* A table of frames by number, and the places that have been worked out from them. */
#include "cli/traces/frames.h"

#include "cli/traces/place.h"
#include "cli/traces/source_lines.h"
#include "cli/util/containers.h"
#include "cli/util/json_member.h"
#include "format/stack_layout.h"

#define LONGEST_FRAME (16 * KIB)
#define DEEPEST_STACK 1024

struct frame {
    uint64_t id;
    json_t *parsed;
    json_t *places; /* of the stack that starts here: a native one's differs by the kernel */
    UT_hash_handle hh;
    char text[];
};

void frames_reset(struct frames *frames, json_t *header)
{
    struct frame *frame = frames->table;
    HASH_CLEAR(hh, frames->table);
    for (struct frame *next; frame; frame = next) {
        next = frame->hh.next;
        json_decref(frame->parsed);
        json_decref(frame->places);
        free(frame);
    }
    json_decref(frames->header);
    frames->header = json_incref(header);
}

static struct frame *find_frame(const struct frames *frames, uint64_t id)
{
    struct frame *frame;
    HASH_FIND(hh, frames->table, &id, sizeof id, frame);
    return frame;
}

void frames_add(struct frames *frames, const char *text, size_t length)
{
    const char *key = strstr(text, "\"id\":");
    uint64_t id = key ? strtoull(key + strlen("\"id\":"), NULL, 10) : 0;
    if (id == 0 || id > MOST_FRAMES || length > LONGEST_FRAME || find_frame(frames, id))
        return;
    struct frame *frame = xcalloc(1, sizeof *frame + length + 1);
    frame->id = id;
    memcpy(frame->text, text, length);
    HASH_ADD(hh, frames->table, id, sizeof id, frame);
}

size_t frames_count(const struct frames *frames)
{
    return HASH_COUNT(frames->table);
}

json_t *frames_list(struct frames *frames, uint64_t stack, bool finds_source)
{
    json_t *list = json_array();
    for (struct frame *frame;
         json_array_size(list) < DEEPEST_STACK && (frame = find_frame(frames, stack));) {
        frame->parsed = frame->parsed ? frame->parsed : json_loads(frame->text, 0, NULL);
        if (finds_source && !json_object_get(frame->parsed, "no_python"))
            source_lines_add(frame->parsed, frames->header);
        json_array_append(list, frame->parsed);
        uint64_t caller = member_number(frame->parsed, "caller");
        stack = caller < stack ? caller : 0;
    }
    return list;
}

static void add_place(struct frames *frames, json_t *line, bool is_replay, bool finds_source)
{
    struct frame *frame =
        find_frame(frames, member_number(line, is_replay ? "replay_stack" : "stack"));
    if (!frame)
        return;
    bool is_native = strstr(frame->text, "\"library\":") && !strstr(frame->text, "\"no_python\":");
    const char *kernel = is_native ? member_text(line, "kernel") : "";
    if (is_native && !finds_source)
        return;
    frame->places = frame->places ? frame->places : json_object();
    if (!json_object_get(frame->places, kernel)) {
        json_t *list = frames_list(frames, frame->id, is_native);
        json_object_set_new(frame->places, kernel, place_describe(list, kernel));
        json_decref(list);
    }
    const json_t *place = json_object_get(frame->places, kernel);
    json_object_set(line, is_replay ? "replay_place" : "place", json_object_get(place, "place"));
    json_object_set(line, is_replay ? "replay_origin" : "origin", json_object_get(place, "origin"));
}

void frames_add_place(struct frames *frames, json_t *line, bool finds_source)
{
    add_place(frames, line, false, finds_source);
    add_place(frames, line, true, finds_source);
}
