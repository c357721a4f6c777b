/* Which GPU a call is about. */
#pragma once

#include "driver/call.h"

/* The device that the call names or works on: -1 if it names the host, and 0 where nothing tells.
 * Stream-ordered memory is on its pool's device, or else its stream's. */
int call_device(const struct call *call);

/* Whether it may be the card's memory that a call is out of, and not the host's or addresses. */
bool call_needs_device_memory(const struct call *call);
