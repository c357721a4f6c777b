/* Creates and checks trace folders. */
#include "common/folder.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *folder_check_owner(const char *folder)
{
    struct stat status;
    if (lstat(folder, &status) != 0)
        return strerror(errno);
    if (S_ISLNK(status.st_mode))
        return "it is a symbolic link";
    return status.st_uid == geteuid() ? NULL : "it belongs to another user";
}

const char *folder_prepare(const char *folder, bool is_default)
{
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s", folder);
    for (char *slash = parent; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(parent, 0777);
    }
    if (mkdir(folder, is_default ? 0700 : 0777) != 0 && errno != EEXIST)
        return strerror(errno);
    return is_default ? folder_check_owner(folder) : NULL;
}

bool name_ends_with(const char *name, const char *suffix)
{
    size_t length = strlen(name);
    return length >= strlen(suffix) && strcmp(name + length - strlen(suffix), suffix) == 0;
}
