/* Messages, memory and option errors for every verb. */
#include "cli.h"

#include "common/say.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Noreturn void run_out_of_memory(void)
{
    say_lines("out of memory.", NULL);
    exit(EXIT_FAILURE);
}

void *cli_grow(void *array, size_t count, size_t size)
{
    /* Doubles whenever COUNT is a power of two, so that the caller keeps no capacity. */
    if (count & (count - 1))
        return array;
    void *grown = realloc(array, greatest(2 * count, 1) * size);
    if (!grown)
        run_out_of_memory();
    return grown;
}

static char *format_list(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        run_out_of_memory();
    return text;
}

char *cli_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

void cli_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = format_list(format, arguments);
    va_end(arguments);
    fflush(stdout);
    say_lines(message, NULL);
    free(message);
}

int cli_refuse_option(int option, char **argv)
{
    if (option == ':')
        cli_warn("%s needs a value. See 'cudafix %s --help'.", argv[optind - 1], argv[0]);
    else if (optopt > 0 && optopt < 128 && strncmp(argv[optind - 1], "--", 2) != 0)
        cli_warn("no flag is called '-%c'. See 'cudafix %s --help'.", optopt, argv[0]);
    else
        cli_warn("no flag is called '%s'. See 'cudafix %s --help'.", argv[optind - 1], argv[0]);
    return EXIT_USAGE;
}

int cli_expect_nothing(int argc, char **argv, const char *description)
{
    if (argc == 1)
        return -1;
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        printf("Usage: cudafix %s\n\n%s\n", argv[0], description);
        return EXIT_SUCCESS;
    }
    cli_warn("'cudafix %s' takes no arguments.", argv[0]);
    return EXIT_USAGE;
}
