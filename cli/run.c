/* cudafix run: checks the settings, sets the environment and becomes the program. */
#include "cli.h"

#include "common/settings.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FIRST_SETTING_OPTION 256

static bool is_from_flag[SETTING_COUNT];
static bool has_bad_setting;

static int print_help(void)
{
    puts("Usage: cudafix run [FLAGS] [--] COMMAND [ARGUMENTS]\n\n"
         "Runs COMMAND with libcudafix.so preloaded. A flag overrides its variable. The lists of\n"
         "several --fixes or --inject flags add up.\n");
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
    struct option options[SETTING_COUNT + 2] = {[SETTING_COUNT] = {"help", no_argument, NULL, 'h'}};
    for (int i = 0; i < SETTING_COUNT; i++)
        options[i] = (struct option){setting_table[i].flag, required_argument, NULL,
                                     FIRST_SETTING_OPTION + i};
    for (int option; (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1;) {
        if (option == 'h')
            return print_help();
        if (option < FIRST_SETTING_OPTION)
            return cli_refuse_option(option, argv);
        set_from_flag((size_t)option - FIRST_SETTING_OPTION, optarg);
    }
    return -1;
}

/* Last, so that a sanitizer or an allocator that must come first still does. */
static bool add_preload(const char *library)
{
    if (strpbrk(library, " :")) {
        cli_warn("LD_PRELOAD cannot name %s, whose path has a space or a colon. Move cudafix.",
                 library);
        return false;
    }
    const char *earlier = getenv("LD_PRELOAD");
    earlier = earlier ? earlier : "";
    char *list = cli_format("%s%s%s", earlier, *earlier ? ":" : "", library);
    if (!strstr(earlier, library))
        setenv("LD_PRELOAD", list, 1);
    free(list);
    return true;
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
    char *library = find_library();
    bool is_preloaded = library && add_preload(library);
    free(library);
    if (!is_preloaded)
        return EXIT_CANNOT_START;
    /* Absolute, so that every process of the run uses the same folder wherever it goes. */
    if (settings.folder[0])
        setenv("CUDAFIX_DIR", settings.folder, 1);
    name_run();

    execvp(argv[optind], argv + optind);
    status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    cli_warn("cannot run '%s': %s.", argv[optind], strerror(errno));
    return status;
}
