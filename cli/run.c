/* cudafix run: checks the settings, sets the environment, runs the program and gives the verdict.
 */
#include "aftermath.h"
#include "cli.h"
#include "common/settings.h"
#include "replay.h"
#include "supervise.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FIRST_SETTING_OPTION 256

static bool is_from_flag[SETTING_COUNT];
static bool has_bad_setting;
static char *replayed;

static int print_help(void)
{
    puts("Usage: cudafix run [FLAGS] [--] COMMAND [ARGUMENTS]\n\n"
         "Runs COMMAND with libcudafix.so preloaded, and gives a verdict if anything went wrong.\n"
         "A flag overrides its variable. The lists of several --fixes or --inject flags add up.\n\n"
         "  --replay TRACE\n"
         "      inject the failures in TRACE; the fixes are then off unless --fixes is given");
    for (const struct setting *row = setting_table; row < setting_table + SETTING_COUNT; row++)
        printf("  --%s %s, %s\n      %s (default: %s)\n", row->flag, row->placeholder,
               row->variable, row->help, row->fallback);
    puts("\nExit status: COMMAND's own; 2 for a bad flag or setting; 125 if the library is "
         "missing,\n"
         "126 if COMMAND cannot be run, 127 if it is not found.");
    return EXIT_SUCCESS;
}

static void report_setting(const char *variable, const char *complaint)
{
    has_bad_setting = true;
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (is_from_flag[i] && strcmp(setting_table[i].variable, variable) == 0) {
            cli_warn("--%s: %s.", setting_table[i].flag, complaint);
            return;
        }
    }
    cli_warn("%s: %s.", variable, complaint);
}

static void set_from_flag(size_t index, const char *value)
{
    const struct setting *row = &setting_table[index];
    bool adds_up = is_from_flag[index] && row->is_list;
    char *joined =
        cli_format("%s%s%s", adds_up ? getenv(row->variable) : "", adds_up ? "," : "", value);
    setenv(row->variable, joined, 1);
    free(joined);
    is_from_flag[index] = true;
}

/* Returns -1 to go on, or else the exit status. */
static int read_flags(int argc, char **argv)
{
    struct option options[SETTING_COUNT + 3] = {[SETTING_COUNT] = {"help", no_argument, NULL, 'h'},
                                                {"replay", required_argument, NULL, 'r'}};
    for (int i = 0; i < SETTING_COUNT; i++)
        options[i] = (struct option){setting_table[i].flag, required_argument, NULL,
                                     FIRST_SETTING_OPTION + i};
    for (int option; (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1;) {
        if (option == 'h')
            return print_help();
        if (option == 'r')
            replayed = optarg;
        else if (option < FIRST_SETTING_OPTION)
            return cli_refuse_option(option, argv);
        else
            set_from_flag((size_t)option - FIRST_SETTING_OPTION, optarg);
    }
    return -1;
}

static void name_run(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char *id = cli_format("%" PRIx64 "-%d", (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec,
                          (int)getpid());
    setenv(RUN_VARIABLE, id, 0);
    free(id);
}

static bool inject_replay(void)
{
    char *rules = replay_derive(replayed, MOST_FAULTS - settings.faults.count);
    if (!rules)
        return false;
    const char *earlier = settings.faults.count > 0 ? getenv("CUDAFIX_INJECT") : "";
    struct span given = span_of(earlier ? earlier : "");
    char *all =
        cli_format("%.*s%s%s", (int)given.length, given.start, given.length ? "," : "", rules);
    setenv("CUDAFIX_INJECT", all, 1);
    const char *fixes = getenv("CUDAFIX_FIXES");
    if (!fixes || span_of(fixes).length == 0)
        setenv("CUDAFIX_FIXES", "none", 1);
    free(all);
    free(rules);
    return true;
}

int verb_run(int argc, char **argv)
{
    int status = read_flags(argc, argv);
    if (status >= 0)
        return status;
    settings_load(&settings, report_setting);
    if (has_bad_setting)
        return EXIT_USAGE;
    if (optind == argc) {
        cli_warn("no command to run. Example: cudafix run python script.py");
        return EXIT_USAGE;
    }
    if (replayed && !inject_replay())
        return EXIT_USAGE;
    if (!preload_library())
        return EXIT_CANNOT_START;
    /* Absolute, so that every process of the run uses the same folder wherever it goes. */
    if (settings.folder[0])
        setenv("CUDAFIX_DIR", settings.folder, 1);
    name_run();

    struct timespec start;
    clock_gettime(CLOCK_REALTIME, &start);
    int ending;
    status = supervise(argv + optind, &ending);
    if (status != 0)
        return status;
    aftermath(getenv(RUN_VARIABLE), start.tv_sec, ending);
    return end_likewise(ending);
}
