/* Recognises platforms by the files that each is known to have. */
#include "machine/platform.h"

#include <sys/vfs.h>
#include <unistd.h>

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool platform_is_wsl(void)
{
    return exists("/dev/dxg");
}

bool platform_is_jetson(void)
{
    return exists("/etc/nv_tegra_release");
}

bool platform_is_container(void)
{
    return exists("/.dockerenv") || exists("/run/.containerenv") || exists("/.singularity.d");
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
