/* Says why a call failed, where the evidence shows a known cause. A grave failure without one gets
 * the facts. Any other gets nothing: healthy programs make failing calls all the time. */
#pragma once

#include "driver/call.h"

void explain(const struct call *call);

/* The rules. Each is true if the cause was its own. */
bool explain_address_space(const struct call *call);
bool explain_asan(const struct call *call);
bool explain_device_busy(const struct call *call);
bool explain_device_memory(const struct call *call);
bool explain_driver_library(const struct call *call);
bool explain_fork(const struct call *call);
bool explain_gl(const struct call *call);
bool explain_ipc(const struct call *call);
bool explain_kernel_fault(const struct call *call);
bool explain_missing_feature(const struct call *call);
bool explain_missing_function(const struct call *call);
bool explain_no_device(const struct call *call);
bool explain_no_kernel_image(const struct call *call);
bool explain_open_files(const struct call *call);
bool explain_pinned_memory(const struct call *call);
bool explain_system_not_ready(const struct call *call);
bool explain_unknown(const struct call *call);
