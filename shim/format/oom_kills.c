/* Reads the line "oom_kill N" of a cgroup of either version. Linux has it from 4.13 on. */
#include "format/oom_kills.h"

#include "util/io.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CGROUP_ROOT "/sys/fs/cgroup"
#define LABEL "\noom_kill "

static bool read_count(const char *file, uint64_t *inode, uint64_t *count)
{
    char text[256] = "\n";
    struct stat status;
    if (io_stat(AT_FDCWD, file, &status, 0) != 0)
        return false;
    io_read_start(file, text + 1, sizeof text - 1);
    const char *line = strstr(text, LABEL);
    *inode = status.st_ino;
    *count = line ? strtoull(line + strlen(LABEL), NULL, 10) : 0;
    return line != NULL;
}

static bool read_boot_id(char id[BOOT_ID_SIZE])
{
    return io_read_start("/proc/sys/kernel/random/boot_id", id, BOOT_ID_SIZE) > 0;
}

/* A cgroup may leave memory to the one above it. And a container may be told the host's path, and
 * have its own cgroup as the root. */
static bool find_up_from(const char *root, char *cgroup, const char *name,
                         struct oom_counter *counter, uint64_t *count)
{
    for (char *end = cgroup + (strcmp(cgroup, "/") == 0 ? 0 : strlen(cgroup)); end;
         end = strrchr(cgroup, '/')) {
        *end = '\0';
        snprintf(counter->file, sizeof counter->file, "%s%s/%s", root, cgroup, name);
        if (read_count(counter->file, &counter->inode, count))
            return true;
    }
    return false;
}

bool oom_kills_find(struct oom_counter *counter, uint64_t *count)
{
    char cgroups[4096];
    char *unified = NULL;
    if (!read_boot_id(counter->boot_id))
        return false;
    io_read_start("/proc/self/cgroup", cgroups, sizeof cgroups);
    for (char *rest = cgroups, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line || strstr(line, "/.."))
            continue;
        if (strstr(controllers, "memory"))
            return find_up_from(CGROUP_ROOT "/memory", line, "memory.oom_control", counter, count);
        if (!controllers[0])
            unified = line;
    }
    return unified && find_up_from(CGROUP_ROOT, unified, "memory.events", counter, count);
}

bool oom_kills_read(const struct oom_counter *counter, uint64_t *count)
{
    char boot_id[BOOT_ID_SIZE];
    uint64_t inode;
    const char *name = basename(counter->file);
    return strncmp(counter->file, CGROUP_ROOT "/", strlen(CGROUP_ROOT "/")) == 0 &&
           !strstr(counter->file, "/../") &&
           (strcmp(name, "memory.events") == 0 || strcmp(name, "memory.oom_control") == 0) &&
           read_boot_id(boot_id) && strcmp(boot_id, counter->boot_id) == 0 &&
           read_count(counter->file, &inode, count) && inode == counter->inode;
}
