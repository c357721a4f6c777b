/* The driver's own pools that the program has used, so that what they keep can be read. Asking for
 * any other would start it, which takes twice the card's memory in address space. */
#pragma once

#include "driver/call.h"

bool driver_pools_watch(enum function function);

/* After the driver has given the program a pool or made one current, and before the program
 * destroys one. */
void driver_pools_note(const struct call *call);
void driver_pools_forget(CUmemoryPool pool);

/* False if the pool is not known. DEVICE is -1 for one that is not a device's. */
bool driver_pools_find_device(CUmemoryPool pool, int *device);

/* The device's current pool has served an allocation. */
void driver_pools_note_use(int device);

/* What they have taken of the card, in use or not. */
uint64_t driver_pools_read_reserved(int device);

/* Gives back what they keep idle, as the driver does by itself when the card is full. */
void driver_pools_trim(int device);

void driver_pools_reset_in_child(void);
