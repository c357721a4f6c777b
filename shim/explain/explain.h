/* Says why a call failed, where the evidence shows a known cause. Otherwise it says nothing:
 * healthy programs make failing calls all the time. */
#pragma once

#include "driver/call.h"

void explain(const struct call *call);

/* The rules. Each is true if the cause was its own. */
bool explain_address_space(const struct call *call);
bool explain_gl(const struct call *call);
bool explain_ipc(const struct call *call);
bool explain_missing_function(const struct call *call);
