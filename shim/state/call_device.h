/* Which GPU a call is about. */
#pragma once

#include "driver/call.h"

/* The device that the call names or works on: -1 if it names the host, and 0 where nothing tells.
 * Stream-ordered memory is on its pool's device, or else its stream's. Any other call that is out
 * of memory is taken to be on its stream's. */
int call_device(const struct call *call);

/* The device whose memory a call may be out of: -1 if it needs the host's memory, or addresses. */
int call_memory_device(const struct call *call);

/* The same, but -1 for managed memory too, which need not fit on a card. */
int call_resident_device(const struct call *call);

/* One that may be entered during the call: DEVICE's primary context, or else the stream's, which
 * may be on another device. NULL if there is neither. */
CUcontext call_find_context(const struct call *call, int device);
