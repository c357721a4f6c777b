/* The table of settings and their parsers. */
#include "config/settings.h"

#include "util/io.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FOLDER_SIZE sizeof settings.folder

struct settings settings;

static uint32_t default_fixes(void)
{
    uint32_t fixes = 0;
    for (enum fix fix = 0; fix < FIX_COUNT; fix++)
        fixes |= fix_table[fix].on_by_default ? FIX_BIT(fix) : 0;
    return fixes;
}

static bool parse_fixes(struct span value, struct settings *into, struct complaint *complaint)
{
    uint32_t fixes = default_fixes();
    for (struct span item; span_next(&value, ',', &item);) {
        if (item.length == 0)
            continue;
        if (span_is(item, "none")) {
            fixes = 0;
            continue;
        }
        bool removes = item.start[0] == '-';
        size_t sign = removes || item.start[0] == '+';
        struct span rest = {item.start + sign, item.length - sign};
        struct span name;
        span_next(&rest, ',', &name);
        enum fix fix = 0;
        while (fix < FIX_COUNT &&
               !(fix_table[fix].selectable && span_is(name, fix_table[fix].name)))
            fix++;
        if (fix == FIX_COUNT)
            return complain(complaint, "no fix is called '%.*s' ('cudafix fixes' lists them)",
                            SPAN_ARGS(name));
        fixes = removes ? fixes & ~FIX_BIT(fix) : fixes | FIX_BIT(fix);
    }
    into->fixes = fixes;
    return true;
}

static bool parse_wait(struct span value, struct settings *into, struct complaint *complaint)
{
    return parse_duration(value, &into->wait_ns) ||
           complain(complaint, "'%.*s' is not a duration such as 500ms, 10m or 0",
                    SPAN_ARGS(value));
}

static bool parse_headroom(struct span value, struct settings *into, struct complaint *complaint)
{
    uint64_t millionths;
    if (parse_percentage(value, &millionths) && millionths < 1000000) {
        into->headroom_millionths = millionths;
        return true;
    }
    return parse_size(value, &into->headroom_bytes) ||
           complain(complaint, "'%.*s' is not a size such as 512M, or a share under 100%%",
                    SPAN_ARGS(value));
}

static bool parse_spill(struct span value, struct settings *into, struct complaint *complaint)
{
    uint64_t bytes;
    if (!parse_size(value, &bytes) || (bytes > 0 && bytes < MIB))
        return complain(complaint, "'%.*s' is not a size of 1M or more, such as 16G, or 0",
                        SPAN_ARGS(value));
    into->spill_bytes = bytes;
    return true;
}

/* The program may change directory before the dump, and a flag's ~ is not expanded by the shell. */
static bool make_absolute(struct span path, char *absolute)
{
    const char *home = getenv("HOME");
    const char *prefix = "";
    const char *slash = "";
    if (home && path.start[0] == '~' && (path.length == 1 || path.start[1] == '/')) {
        prefix = home;
        path = (struct span){path.start + 1, path.length - 1};
    } else if (path.start[0] != '/') {
        prefix = getcwd(absolute, FOLDER_SIZE);
        slash = "/";
    }
    while (path.length > 1 && path.start[path.length - 1] == '/')
        path.length--;
    if (!prefix || strlen(prefix) + 1 + path.length >= FOLDER_SIZE) {
        absolute[0] = '\0';
        return false;
    }
    char *end = prefix == absolute ? strchr(absolute, '\0') : stpcpy(absolute, prefix);
    *(char *)mempcpy(stpcpy(end, slash), path.start, path.length) = '\0';
    return true;
}

static bool parse_folder(struct span value, struct settings *into, struct complaint *complaint)
{
    return make_absolute(value, into->folder) ||
           complain(complaint, "'%.*s' is too long, or relative to a folder that is gone",
                    SPAN_ARGS(value));
}

static bool parse_keep(struct span value, struct settings *into, struct complaint *complaint)
{
    return parse_size(value, &into->keep_bytes) ||
           complain(complaint, "'%.*s' is not a size such as 256M", SPAN_ARGS(value));
}

static bool parse_ring(struct span value, struct settings *into, struct complaint *complaint)
{
    uint64_t bytes;
    if (!parse_size(value, &bytes) || bytes < SMALLEST_RING || bytes > LARGEST_RING)
        return complain(complaint, "'%.*s' is not a size from 64K to 1G", SPAN_ARGS(value));
    into->ring_bytes = bytes;
    return true;
}

/* Returns the index of VALUE among three words, or -1. */
static int choose(struct span value, const char *const words[3], struct complaint *complaint)
{
    for (int i = 0; i < 3; i++)
        if (span_is(value, words[i]))
            return i;
    complain(complaint, "'%.*s' is not %s, %s or %s", SPAN_ARGS(value), words[0], words[1],
             words[2]);
    return -1;
}

static bool parse_dump(struct span value, struct settings *into, struct complaint *complaint)
{
    int choice = choose(value, (const char *[]){"always", "problem", "never"}, complaint);
    if (choice >= 0)
        into->dump = (enum dump_policy)choice;
    return choice >= 0;
}

static bool parse_log(struct span value, struct settings *into, struct complaint *complaint)
{
    int choice = choose(value, (const char *[]){"quiet", "normal", "calls"}, complaint);
    if (choice >= 0)
        into->log = (enum log_level)choice;
    return choice >= 0;
}

static bool parse_switch(struct span value, bool *is_on, struct complaint *complaint)
{
    static const char words[][6] = {"off", "on", "0", "1", "false", "true", "no", "yes"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (span_is(value, words[i])) {
            *is_on = i % 2;
            return true;
        }
    }
    return complain(complaint, "'%.*s' is not on or off", SPAN_ARGS(value));
}

static bool parse_stacks(struct span value, struct settings *into, struct complaint *complaint)
{
    return parse_switch(value, &into->has_stacks, complaint);
}

static bool parse_pinpoint(struct span value, struct settings *into, struct complaint *complaint)
{
    return parse_switch(value, &into->pinpoints, complaint);
}

static bool parse_inject(struct span value, struct settings *into, struct complaint *complaint)
{
    size_t count = into->inject.count;
    if (inject_rules_parse(value, &into->inject, complaint))
        return true;
    into->inject.count = count;
    return false;
}

const struct setting setting_table[SETTING_COUNT] = {
    {"CUDAFIX_FIXES", "fixes", "LIST", "the default fixes",
     "NAME adds a fix, -NAME removes one, none clears", parse_fixes, true},
    {"CUDAFIX_WAIT", "wait", "TIME", "2s", "longest wait for one failure", parse_wait, false},
    {"CUDAFIX_HEADROOM", "headroom", "SIZE", "0", "device memory to hide: 512M, 10%",
     parse_headroom, false},
    {"CUDAFIX_SPILL", "spill", "SIZE", "0", "most host memory to use when the card is full: 16G",
     parse_spill, false},
    {"CUDAFIX_DIR", "dir", "FOLDER", "$TMPDIR/cudafix-$UID", "where traces go", parse_folder,
     false},
    {"CUDAFIX_KEEP", "keep", "SIZE", "256M in the default folder", "size to prune old traces to",
     parse_keep, false},
    {"CUDAFIX_RING", "ring", "SIZE", "4M", "room for the newest calls", parse_ring, false},
    {"CUDAFIX_DUMP", "dump", "WHEN", "always", "always, problem or never", parse_dump, false},
    {"CUDAFIX_LOG", "log", "LEVEL", "normal", "quiet, normal or calls", parse_log, false},
    {"CUDAFIX_STACKS", "stacks", "on|off", "on", "record the line that each call comes from",
     parse_stacks, false},
    {"CUDAFIX_PINPOINT", "pinpoint", NULL, "off",
     "track the GPU's progress, so that a fault or a hang names its kernel", parse_pinpoint, false},
    {"CUDAFIX_INJECT", "inject", "RULES", "no faults",
     "FUNCTION:error=CODE[:when=N][:for=TIME][:above=SIZE], card:room=SIZE, or a preset",
     parse_inject, true},
};

static void report_unknown_names(setting_reporter report)
{
    for (char **entry = environ; entry && *entry; entry++) {
        if (strncmp(*entry, "CUDAFIX_", strlen("CUDAFIX_")) != 0)
            continue;
        size_t length = strcspn(*entry, "=");
        char name[80];
        snprintf(name, sizeof name, "%.*s", (int)least(length, sizeof name - 1), *entry);
        bool is_empty = (*entry)[length] == '\0' || span_of(*entry + length + 1).length == 0;
        bool is_known = strcmp(name, RUN_VARIABLE) == 0 || strcmp(name, READABLE_VARIABLE) == 0;
        for (size_t i = 0; i < SETTING_COUNT; i++)
            is_known |= strcmp(name, setting_table[i].variable) == 0;
        if (!is_known && !is_empty)
            report(name, "no such setting ('cudafix run --help' lists them)");
    }
}

void settings_load(struct settings *loaded, setting_reporter report)
{
    *loaded = (struct settings){.fixes = default_fixes(),
                                .wait_ns = 2 * SECOND,
                                .keep_bytes = KEEP_EVERYTHING,
                                .ring_bytes = 4 * MIB,
                                .dump = DUMP_ALWAYS,
                                .log = LOG_NORMAL,
                                .has_stacks = true};
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const char *value = getenv(setting_table[i].variable);
        struct span span = span_of(value ? value : "");
        struct complaint complaint;
        if (span.length > 0 && !setting_table[i].parse(span, loaded, &complaint) && report)
            report(setting_table[i].variable, complaint.text);
    }
    if (loaded->spill_bytes == 0 && loaded->fixes & FIX_BIT(FIX_SPILL_AT_ONCE) && report)
        report(fix_table[FIX_SPILL_AT_ONCE].name, "it needs a size in CUDAFIX_SPILL");
    if (loaded->spill_bytes == 0)
        loaded->fixes &= ~(FIX_BIT(FIX_SPILL) | FIX_BIT(FIX_SPILL_AT_ONCE));
    if (loaded->keep_bytes == KEEP_EVERYTHING && loaded->folder[0] == '\0')
        loaded->keep_bytes = DEFAULT_KEEP;
    const char *readable = getenv(READABLE_VARIABLE);
    loaded->is_readable_by_all = readable && span_is(span_of(readable), "1");
    if (report)
        report_unknown_names(report);
}

void settings_default_folder(char *folder)
{
    const char *base = getenv("TMPDIR");
    char leaf[32];
    snprintf(leaf, sizeof leaf, "/cudafix-%u", (unsigned)io_geteuid());
    if (!base || !*base || !make_absolute((struct span){base, strlen(base)}, folder) ||
        strlen(folder) + strlen(leaf) >= FOLDER_SIZE)
        memcpy(folder, "/tmp", sizeof "/tmp");
    memcpy(folder + strlen(folder), leaf, strlen(leaf) + 1);
}
