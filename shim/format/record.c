/* Turns a record's words back into named arguments. */
#include "format/record.h"

#include "format/call_line.h"
#include "format/handle_digest.h"

#include <string.h>

uint64_t record_read_arg(const struct function_info *info, const ring_word *args, unsigned index)
{
    uint64_t word =
        atomic_load_explicit(&args[record_arg_place(info->paired, index)], memory_order_acquire);
    return info->paired >> index & 1   ? word >> 32
           : info->paired >> index & 2 ? (uint32_t)word
                                       : word;
}

static void read_detail(struct record *record, const struct ring *ring, uint64_t word)
{
    union record_detail detail = {word};
    bool has_nth = record->status.flags & RECORD_HAS_NTH;
    bool is_old = ring->header->format == 1;
    record->stack = is_old ? 0 : detail.stack;
    record->attempts = is_old ? word & 0xffffff : detail.attempts;
    record->nth = is_old ? word >> 24 : has_nth ? detail.number : 0;
    record->repeats = is_old || has_nth ? 0 : detail.number;
}

bool record_copy(struct record *record, const struct ring *ring, const ring_word *words,
                 uint64_t available)
{
    record->head.word = atomic_load_explicit(&words[RECORD_HEAD], memory_order_relaxed);
    static const struct function_info mark = {.flags = FUNCTION_TIMED, .kernel_param = -1};
    if (record->head.function == MARK_FUNCTION)
        record->info = &mark;
    else if (record->head.function < ring->schema.function_count)
        record->info = &ring->schema.functions[record->head.function];
    else
        return false;
    const struct function_info *info = record->info;
    unsigned args_start = record_args_start(info);
    unsigned args_end = args_start + info->param_count;
    record->word_count = record->head.words + (unsigned)__builtin_popcount(info->paired);
    if (record->head.words > available || record->word_count > MOST_RECORD_WORDS ||
        record->word_count < args_end)
        return false;
    /* The status comes first: it publishes the outputs and the duration. */
    record->status.word = atomic_load_explicit(&words[RECORD_STATUS], memory_order_acquire);
    uint64_t *copy = record->words + RECORD_DETAIL;
    for (unsigned i = RECORD_DETAIL, paired = (unsigned)info->paired << args_start >> i;
         i < record->head.words; i++) {
        uint64_t word = atomic_load_explicit(&words[i], memory_order_acquire);
        bool is_pair = paired & 2;
        *copy++ = is_pair ? (uint32_t)word : word;
        if (is_pair)
            *copy++ = word >> 32;
        paired >>= 1 + is_pair;
    }
    read_detail(record, ring, record->words[RECORD_DETAIL]);
    return true;
}

/* The call in flight, if it has no record of its own. It ends the walk. */
static bool copy_repeat(struct chunk_walk *walk, const struct ring *ring, struct record *record)
{
    uint64_t used = walk->chunk->used;
    uint64_t place = (used >> 32) - 1;
    if (walk->at != (uint32_t)used || place >= walk->used ||
        !record_copy(record, ring, &walk->chunk->words[place], walk->used - place))
        return false;
    record->status.word = record->repeats = 0;
    walk->at = UINT64_MAX;
    return walk->chunk->sequence == walk->sequence;
}

/* The writer takes back a last record that it has folded, and puts the next in its place. So the
 * words used are read again after the head, and the head again after the rest. */
static union record_head read_head(const struct chunk_walk *walk)
{
    return (union record_head){walk->chunk->words[walk->at + RECORD_HEAD]};
}

static uint64_t count_words_left(const struct chunk_walk *walk)
{
    return saturating_sub(least(walk->used, (uint32_t)walk->chunk->used), walk->at);
}

bool chunk_walk_next(struct chunk_walk *walk, const struct ring *ring, struct record *record)
{
    if (walk->at >= walk->used)
        return copy_repeat(walk, ring, record);
    union record_head head = read_head(walk);
    if (!record_copy(record, ring, &walk->chunk->words[walk->at], count_words_left(walk)) ||
        record->head.function != head.function || read_head(walk).function != head.function)
        return false;
    walk->at += record->head.words;
    return walk->chunk->sequence == walk->sequence;
}

/* A record's words are read in rising order, so its status comes before what that publishes. */
bool chunk_copy(struct ring_chunk *copy, const struct ring_chunk *chunk, uint64_t sequence)
{
    struct chunk_walk walk = chunk_walk_begin(chunk, sequence);
    while (walk.at < walk.used && chunk->sequence == sequence) {
        union record_head head = read_head(&walk);
        if (head.words == 0 || head.words > count_words_left(&walk))
            break;
        for (uint64_t at = walk.at; at < walk.at + head.words; at++)
            atomic_init(&copy->words[at], chunk->words[at]);
        if ((union record_head){copy->words[walk.at]}.function != head.function ||
            read_head(&walk).function != head.function)
            break;
        walk.at += head.words;
    }
    uint64_t used = chunk->used;
    atomic_init(&copy->used, (uint32_t)used == walk.at ? used : walk.at);
    atomic_init(&copy->sequence, chunk->sequence == sequence ? sequence : 0);
    return copy->sequence != 0;
}

uint64_t record_kernel(const struct record *record)
{
    const struct function_info *info = record->info;
    bool is_launch = info->kernel_param >= 0 && info->flags & FUNCTION_TIMED;
    return is_launch ? record->words[record_args_start(info) + (unsigned)info->kernel_param] : 0;
}

bool kernel_is_named_by(const struct ring_kernel *kernel, uint64_t handle, uint64_t ticks)
{
    return handle != 0 && kernel->handle == handle && kernel->since <= ticks &&
           ticks < kernel->until;
}

static void put_trailer_text(struct text *text, const struct record *record)
{
    unsigned start = record_args_start(record->info) + record->info->param_count;
    json_put_string(text, (const char *)&record->words[start],
                    (record->word_count - start) * sizeof(uint64_t));
}

static void put_launch_config(struct text *text, const uint64_t *words)
{
    static const char keys[][16] = {"gridDimX",  "gridDimY",  "gridDimZ",      "blockDimX",
                                    "blockDimY", "blockDimZ", "sharedMemBytes"};
    text_put(text, "{");
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_put_unsigned_member(text, keys[i], (uint32_t)(words[i / 2] >> i % 2 * 32));
    text_put(text, ",\"hStream\":\"");
    text_put_hex(text, words[LAUNCH_CONFIG_WORDS - 1]);
    text_put(text, "\"}");
}

static void put_quote(struct text *text, bool as_json)
{
    if (as_json)
        text_put(text, "\"");
}

static void put_enum(struct text *text, const struct schema *schema, struct enumeration values,
                     int32_t value, bool as_json)
{
    const char *name = enumerator_name(schema, values, value);
    if (!name) {
        text_put_signed(text, value);
        return;
    }
    put_quote(text, as_json);
    text_put(text, name);
    put_quote(text, as_json);
}

/* To six decimals. JSON has no word for what is not finite, and no driver float is this large. */
static void put_float(struct text *text, uint64_t word)
{
    float value;
    memcpy(&value, &word, sizeof value);
    double size = value < 0 ? -value : value;
    if (!(size < 1e12)) {
        text_put(text, "null");
        return;
    }
    uint64_t millionths = (uint64_t)(size * 1e6 + 0.5); /* NOLINT: lround needs libm */
    text_put(text, value < 0 ? "-" : "");
    text_put_unsigned(text, millionths / 1000000);
    text_put(text, ".");
    for (uint64_t place = 100000; place > 0; place /= 10)
        text_put_unsigned(text, millionths / place % 10);
}

static inline __attribute__((always_inline)) void put_scalar(struct text *text,
                                                             const struct schema *schema,
                                                             const struct param_info *param,
                                                             uint64_t word, bool as_json)
{
    switch (param->kind) {
    case PARAM_SIGNED:
        text_put_signed(text,
                        param->output_size == sizeof(int32_t) ? (int32_t)word : (int64_t)word);
        break;
    case PARAM_UNSIGNED:
        (as_json ? json_put_unsigned : text_put_unsigned)(text, word);
        break;
    case PARAM_ADDRESS:
        put_quote(text, as_json);
        text_put_hex(text, word);
        put_quote(text, as_json);
        break;
    case PARAM_FLOAT:
        put_float(text, word);
        break;
    case PARAM_ENUM:
        put_enum(text, schema, param->values, (int32_t)word, as_json);
        break;
    default:
        text_put(text, "null");
    }
}

static void put_arg(struct text *text, const struct schema *schema, const struct record *record,
                    unsigned index, bool as_json)
{
    const struct param_info *param = &schema->params[record->info->first_param + index];
    unsigned args_start = record_args_start(record->info);
    unsigned trailer_start = args_start + record->info->param_count;
    uint64_t word = record->words[args_start + index];
    bool is_unwritten = param->output_size && !(record->status.outputs >> index & 1);
    if (is_unwritten || (param->kind == PARAM_TEXT && word == 0)) {
        text_put(text, "null");
        return;
    }
    switch (param->kind) {
    case PARAM_TEXT:
        put_trailer_text(text, record);
        break;
    case PARAM_LAUNCH_CONFIG:
        if (record->word_count >= trailer_start + LAUNCH_CONFIG_WORDS)
            put_launch_config(text, &record->words[trailer_start]);
        else
            text_put(text, "null");
        break;
    case PARAM_LOCATION:
        text_put(text, "{\"type\":");
        text_put_signed(text, (int32_t)word);
        text_put(text, ",\"id\":");
        text_put_signed(text, (int32_t)(word >> 32));
        text_put(text, "}");
        break;
    default:
        put_scalar(text, schema, param, word, as_json);
    }
}

static const char *param_name(const struct schema *schema, const struct record *record,
                              unsigned index)
{
    return schema->names + schema->params[record->info->first_param + index].name;
}

static void put_handle_digest(struct text *text, const struct record *record,
                              enum trailer_kind trailer)
{
    unsigned start = record_fields_start(record->info, trailer);
    bool is_written = trailer == TRAILER_HANDLE || record->status.flags & RECORD_RETURNED;
    if (!is_written || start >= record->word_count || !(record->words[start] & HAS_DIGEST))
        return;
    text_put(text, ",\"handle_digest\":\"");
    for (int shift = HANDLE_DIGEST_BITS - 4; shift >= 0; shift -= 4)
        text_put_bytes(text, &"0123456789abcdef"[record->words[start] >> shift & 15], 1);
    text_put(text, "\"");
}

/* Returns the word after the struct, or END if a damaged ring has none there. */
static const uint64_t *put_struct(struct text *text, const struct schema *schema,
                                  const uint64_t *at, const uint64_t *end)
{
    struct enumeration fields = (union fields_run){*at++}.fields;
    bool is_valid =
        fields.count <= end - at && 0U + fields.first + fields.count <= schema->param_count;
    text_put(text, "{");
    for (unsigned i = 0; is_valid && i < fields.count; i++) {
        const struct param_info *field = &schema->params[fields.first + i];
        json_put_key(text, schema->names + field->name);
        put_scalar(text, schema, field, *at++, true);
    }
    text_put(text, "}");
    return is_valid ? at : end;
}

static void put_fields(struct text *text, const struct schema *schema, const struct record *record,
                       enum trailer_kind trailer)
{
    unsigned start = record_fields_start(record->info, trailer);
    unsigned room = (unsigned)saturating_sub(record->word_count, start);
    if (room < 2) /* One word is for the total of a call whose pointer was null. */
        return;
    union fields_head head = {record->words[start]};
    if (head.words == 0 || head.words >= room)
        return;
    const uint64_t *at = &record->words[start + 1];
    const uint64_t *end = at + head.words;
    bool is_array = trailer != TRAILER_STRUCT;
    text_put(text, ",\"fields\":{");
    json_put_key(text, trailer == TRAILER_ATTRIBUTES
                           ? "attrs"
                           : param_name(schema, record, (unsigned)record->info->trailer_param));
    text_put(text, is_array ? "[" : "");
    at = put_struct(text, schema, at, end);
    while (is_array && at < end) {
        text_put(text, ",");
        at = put_struct(text, schema, at, end);
    }
    text_put(text, !is_array ? "}" : head.is_cut ? ",null]}" : "]}");
}

static void put_outcome(struct text *text, const struct ring *ring, const struct record *record)
{
    const struct schema *schema = &ring->schema;
    union record_status status = record->status;
    json_put_key(text, "result");
    put_enum(text, schema, schema->results, status.result, true);
    if (!(status.flags & RECORD_HAS_DETAIL))
        return;
    uint64_t attempts = record->attempts;
    if (attempts > 0 && status.driver_result != status.result) {
        json_put_key(text, "driver_result");
        put_enum(text, schema, schema->results, status.driver_result, true);
    }
    if (status.fix != 0 && status.fix < COUNT_OF(ring->header->fix_names)) {
        json_put_key(text, "fix");
        json_put_string(text, ring->header->fix_names[status.fix], FIX_NAME_SIZE);
    }
    if (attempts != 1)
        json_put_unsigned_member(text, "attempts", attempts);
    if (status.flags & RECORD_INJECTED)
        text_put(text, ",\"injected\":true");
    if (record->nth > 0)
        json_put_unsigned_member(text, "nth", record->nth);
    if (record->head.library > 0 && record->head.library <= ring->library_capacity) {
        json_put_key(text, "caller");
        json_put_string(text, ring->libraries[record->head.library - 1], LIBRARY_NAME_SIZE);
    }
}

static uint64_t ns_between(uint64_t earlier, uint64_t later, uint64_t ns_per_tick)
{
    return (uint64_t)((__uint128_t)saturating_sub(later, earlier) * ns_per_tick >>
                      TICK_FRACTION_BITS);
}

uint64_t ring_time_ns(const struct ring *ring, uint64_t ticks, uint64_t ns_per_tick)
{
    return ring->header->origin_ns + ns_between(ring->header->origin_ticks, ticks, ns_per_tick);
}

static void put_poll_times(struct text *text, const struct ring *ring, const struct record *record,
                           uint64_t ns_per_tick)
{
    const uint64_t *trailer = &record->words[record->word_count - POLL_WORDS];
    if (trailer[POLL_SINCE] != 0 && trailer[POLL_SINCE] < record->words[RECORD_START])
        json_put_unsigned_member(text, "since_ns",
                                 ring_time_ns(ring, trailer[POLL_SINCE], ns_per_tick));
    if (record->repeats > 0)
        json_put_unsigned_member(text, "latest_ns",
                                 ring_time_ns(ring, trailer[POLL_LATEST], ns_per_tick));
}

void record_put_json(struct text *text, const struct ring *ring, const struct record *record,
                     struct record_notes notes)
{
    uint64_t last_word = record->words[record->word_count - 1];
    bool has_returned = record->status.flags & RECORD_RETURNED;
    bool is_mark = record->head.function == MARK_FUNCTION;
    if (is_mark) {
        text_put(text, "{\"type\":\"mark\",\"tid\":");
    } else {
        text_put(text, "{\"type\":\"call\",\"fn\":\"");
        text_put(text, ring->schema.names + record->info->name);
        text_put(text, "\",\"tid\":");
    }
    text_put_unsigned(text, record->head.tid);
    if (record->info->flags & FUNCTION_TIMED) {
        uint64_t start = record->words[RECORD_START];
        json_put_unsigned_member(text, "t_ns", ring_time_ns(ring, start, notes.ns_per_tick));
        if (has_returned)
            json_put_unsigned_member(
                text, "dur_ns", ns_between(start, record->words[RECORD_END], notes.ns_per_tick));
    }
    if (is_mark) {
        json_put_key(text, "label");
        put_trailer_text(text, record);
        text_put(text, "}\n");
        return;
    }
    if (notes.kernel) {
        json_put_key(text, "kernel");
        json_put_string(text, notes.kernel->name, notes.kernel->name_size);
    }
    text_put(text, ",\"args\":{");
    for (unsigned i = 0; i < record->info->param_count; i++) {
        json_put_key(text, param_name(&ring->schema, record, i));
        put_arg(text, &ring->schema, record, i, true);
    }
    text_put(text, "}");
    enum trailer_kind trailer = function_trailer(ring->schema.params, record->info);
    if (trailer == TRAILER_HANDLE || trailer == TRAILER_NEW_HANDLE)
        put_handle_digest(text, record, trailer);
    else if (trailer != TRAILER_PLAIN && has_returned)
        put_fields(text, &ring->schema, record, trailer);
    if (record->status.flags & RECORD_HAS_TOTAL)
        json_put_unsigned_member(text, "allocated_bytes", last_word);
    if (record->stack)
        json_put_unsigned_member(text, "stack", record->stack);
    if (record->status.flags & RECORD_CAPTURED)
        text_put(text, ",\"captured\":true");
    if (record->repeats > 0)
        json_put_unsigned_member(text, "repeats", record->repeats);
    if (has_returned && record->info->flags & FUNCTION_POLLS)
        put_poll_times(text, ring, record, notes.ns_per_tick);
    if (has_returned)
        put_outcome(text, ring, record);
    else
        text_put(text, ",\"in_flight\":true");
    text_put(text, "}\n");
}

void record_put_call(struct text *text, const struct ring *ring, const struct record *record)
{
    const struct schema *schema = &ring->schema;
    union record_status status = record->status;
    struct call_line line = {.text = text, .is_log = true};
    if (status.fix != 0)
        line.notes[NOTE_FIX] = ring->header->fix_names[status.fix];
    if (status.flags & RECORD_INJECTED)
        line.notes[NOTE_INJECTED] = "";
    call_line_begin(&line, record->head.tid, schema->names + record->info->name);
    for (unsigned i = 0; i < record->info->param_count; i++) {
        call_line_add_arg(&line, param_name(schema, record, i));
        put_arg(text, schema, record, i, false);
    }
    char digits[8];
    struct text number = TEXT_IN(digits);
    text_put_unsigned(&number, status.result);
    const char *name = enumerator_name(schema, schema->results, status.result);
    call_line_end(&line, name ? name : text_string(&number));
}
