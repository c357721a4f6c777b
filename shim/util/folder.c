/* Creates and checks trace folders. */
#include "util/folder.h"

#include "util/io.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

const char *folder_check_owner(const char *folder)
{
    struct stat status;
    if (io_stat(AT_FDCWD, folder, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return io_describe_error(errno);
    if (S_ISLNK(status.st_mode))
        return "it is a symbolic link";
    return status.st_uid == io_geteuid() ? NULL : "it belongs to another user";
}

const char *folder_prepare(const char *folder, bool is_default)
{
    char parent[PATH_MAX];
    *(char *)mempcpy(parent, folder, strnlen(folder, sizeof parent - 1)) = '\0';
    for (char *slash = parent; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(parent, 0777);
    }
    if (mkdir(folder, is_default ? 0700 : 0777) != 0 && errno != EEXIST)
        return io_describe_error(errno);
    return is_default ? folder_check_owner(folder) : NULL;
}

bool folder_is_local(const char *folder)
{
    static const uint32_t remote_types[] = {
        0x6969,     /* NFS */
        0x0bd00bd0, /* Lustre */
        0x47504653, /* GPFS */
        0x19830326, /* BeeGFS */
        0x00c36400, /* Ceph */
        0xff534d42, /* CIFS */
        0xfe534d42, /* SMB2 */
        0x01021997, /* 9P, as under WSL2's /mnt/c */
        0x5346414f, /* AFS */
        0x65735546, /* FUSE */
    };
    struct statfs system;
    if (statfs(folder, &system) != 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(remote_types); i++)
        if ((uint32_t)system.f_type == remote_types[i])
            return false;
    return true;
}

bool disk_has_room(int fd, uint64_t size)
{
    struct statfs disk;
    if (fstatfs(fd, &disk) != 0 || disk.f_blocks == 0)
        return true;
    uint64_t block_size = (uint64_t)disk.f_frsize;
    return disk.f_bavail * block_size >= size + least(disk.f_blocks / 10 * block_size, 64 * MIB);
}

bool name_ends_with(const char *name, const char *suffix)
{
    size_t length = strlen(name);
    return length >= strlen(suffix) && strcmp(name + length - strlen(suffix), suffix) == 0;
}
