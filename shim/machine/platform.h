/* What kind of system this is. */
#pragma once

#include "common/base.h"

bool platform_is_wsl(void);
bool platform_is_jetson(void);
bool platform_is_container(void);

/* False on network and cluster file systems, where a mapped file stalls or faults with its server.
 */
bool folder_is_local(const char *folder);
