/* Stands in for a test program that was built for another glibc or processor: runs NAME.real, with
 * LIBRARIES on the loader's path and under EMULATOR if that is set. Static, so that a preload meant
 * for the program passes it by. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char text[2 * PATH_MAX];
    const char *path = getenv("LD_LIBRARY_PATH");
    snprintf(text, sizeof text, "%s%s%s", path ? path : "", path && *path ? ":" : "",
             getenv("LIBRARIES"));
    setenv("LD_LIBRARY_PATH", text, 1);
    snprintf(text, sizeof text, "%s.real", argv[0]);

    char *command[argc + 2];
    command[0] = getenv("EMULATOR");
    command[1] = realpath(text, NULL);
    for (int i = 1; i <= argc; i++)
        command[i + 1] = argv[i];
    char **start = command[0] && command[0][0] ? command : command + 1;
    execv(start[0], start);
    perror(argv[0]);
    return 127;
}
