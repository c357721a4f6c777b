/* driver-library: the libcuda.so.1 that was loaded is not the installed driver's. */
#include "explain/explain.h"
#include "machine/platform.h"
#include "state/findings.h"

#include <limits.h>
#include <stdlib.h>

static void describe_mismatch(struct report *report, const char *path)
{
    char module[32];
    platform_kernel_module(module, sizeof module);
    bool is_compat = strstr(path, "/compat") != NULL;
    report_cause(report, "%s%s does not work with the kernel module%s%s.",
                 is_compat ? "the forward-compatibility library " : "", path,
                 module[0] ? ", which is " : "", module);
    report_advice(
        report, is_compat ? "Take its folder out of LD_LIBRARY_PATH and /etc/ld.so.conf.d, so that "
                            "the host's own libcuda.so.1 is loaded."
                          : "After a driver upgrade, reboot. In a container, remove the image's "
                            "own libcuda, so that the host's is used.");
    if (module[0])
        json_put_string_member(&report->evidence, "kernel_module", module);
}

bool explain_driver_library(const struct call *call)
{
    if (call->result != CUDA_ERROR_STUB_LIBRARY &&
        call->result != CUDA_ERROR_SYSTEM_DRIVER_MISMATCH &&
        call->result != CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE)
        return false;
    struct report report;
    if (!report_failure(&report, "driver-library", call))
        return true;
    /* The real file's name has the library's version. */
    char *real_path = realpath(library_path(), NULL);
    char buffer[400];
    struct text shortened = TEXT_IN(buffer);
    text_put_without_home(&shortened, real_path ? real_path : library_path());
    free(real_path);
    const char *path = text_string(&shortened);
    if (call->result == CUDA_ERROR_STUB_LIBRARY) {
        report_cause(&report, "%s is a stub for linking, not the driver.", path);
        report_advice(&report, "Take the stub's folder out of LD_LIBRARY_PATH or the program's run "
                               "path, or remove the libcuda.so.1 that links to it.");
    } else {
        describe_mismatch(&report, path);
    }
    json_put_string_member(&report.evidence, "path", path);
    report_close(&report);
    return true;
}
