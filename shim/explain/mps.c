/* mps: which fault the Multi-Process Service has. */
#include "explain/cause.h"
#include "util/io.h"

#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_PIPE_FOLDER "/tmp/nvidia-mps"

static void describe_pipe(struct finding_builder *builder)
{
    const char *chosen = getenv("CUDA_MPS_PIPE_DIRECTORY");
    char path[256];
    char buffer[sizeof path];
    struct text shown = TEXT_IN(buffer);
    snprintf(path, sizeof path, "%s/control", chosen && *chosen ? chosen : DEFAULT_PIPE_FOLDER);
    text_put_without_home(&shown, path);
    struct stat status;
    bool exists = io_stat(AT_FDCWD, path, &status, 0) == 0;
    finding_add_cause(builder, " The daemon's pipe, %s, ", text_string(&shown));
    if (!exists)
        finding_add_cause(builder, "is missing.");
    else if (status.st_uid != io_geteuid() && status.st_uid != 0)
        finding_add_cause(builder, "belongs to user %u, and this process to user %u.",
                          status.st_uid, io_geteuid());
    else
        finding_add_cause(builder, "is there, so the daemon may have died or failed to start its "
                                   "server.");
    json_put_string_member(&builder->evidence, "path", text_string(&shown));
}

bool explain_mps(struct explanation *explanation)
{
    struct finding_builder *builder = explanation_begin(explanation);
    if (!builder)
        return true;
    explanation_put_meaning(builder);
    if (explanation->call->result == CUDA_ERROR_MPS_CONNECTION_FAILED)
        describe_pipe(builder);
    return true;
}
