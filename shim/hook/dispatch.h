/* Where every wrapper sends its call. */
#pragma once

#include "common/word.h"

CUresult dispatch(enum function function, const uint64_t *args, invoker invoke);

/* Sends every function the long way again, since the driver or the ring is gone. */
void dispatch_forget_shortcuts(void);
