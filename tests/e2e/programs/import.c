/* Loads a library as Python loads an extension, and runs its plugin_main:
 * import local|lazy|deep|deep-lazy LIBRARY. Its run path is the folder of the test plugins. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    int flags = (strstr(argv[1], "lazy") ? RTLD_LAZY : RTLD_NOW) |
                (strstr(argv[1], "deep") ? RTLD_DEEPBIND : 0);
    void *plugin = dlopen(argv[2], flags | RTLD_LOCAL);
    int (*plugin_main)(void) = plugin ? (int (*)(void))dlsym(plugin, "plugin_main") : NULL;
    if (!plugin_main) {
        puts(dlerror());
        return EXIT_FAILURE;
    }
    return plugin_main();
}
