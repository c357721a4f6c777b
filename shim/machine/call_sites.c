/* Every process that calls dlopen writes this, with or without a driver. */
#include "machine/call_sites.h"

#include "util/base.h"

IN_EVERY_PROCESS _Atomic uint64_t call_sites_generation;
