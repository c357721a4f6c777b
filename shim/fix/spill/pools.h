/* Which pool a stream-ordered request is for, be it the driver's or the stand-in's. */
#pragma once

#include "driver/call.h"

struct spill_pool {
    CUmemoryPool handle; /* NULL for a default pool that the program has never asked for */
    int device;          /* -1 unless it is known to be of plain device memory */
    bool has_max_size;
};

/* STREAM_DEVICE chooses where CALL names no pool. */
struct spill_pool spill_pools_find(const struct call *call, int stream_device);

/* After a call that driver_pools_watch() has succeeded. */
void spill_pools_note(const struct call *call);

void spill_pools_reset_in_child(void);
