/* Questions about a process of a job, and its release. */
#include "cli/traces/job.h"

#include "api/cuda_api.h"
#include "cli/traces/reader.h"
#include "cli/util/json_member.h"
#include "cli/util/messages.h"

uint64_t finding_time(const json_t *finding)
{
    uint64_t error = member_number(json_object_get(finding, "evidence"), "error");
    bool is_latest = error == CUDA_ERROR_OUT_OF_MEMORY || member_is(finding, "type", "note");
    return member_number(finding, is_latest ? "latest_ns" : "t_ns");
}

const json_t *finding_latest(const json_t *finding)
{
    const json_t *latest = json_object_get(finding, "latest");
    return latest ? latest : finding;
}

static void process_free(void *item)
{
    struct process *process = item;
    json_t *owned[] = {process->header,       process->findings,        process->notes,
                       process->summary,      process->last_calls,      process->in_flight,
                       process->last_failure, process->suspects,        process->running,
                       process->waits,        process->last_collective, process->holders,
                       process->memory,       process->low_start,       process->last_call};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        json_decref(owned[i]);
    number_map_free(&process->launches);
}

void job_init(struct job *job)
{
    job->processes = ARRAY_OF(struct process, process_free);
    job->kernels = NULL;
}

void job_free(struct job *job)
{
    utarray_done(&job->processes);
    json_decref(job->kernels);
}

size_t job_count(const struct job *job)
{
    return utarray_len(&job->processes);
}

uint64_t job_count_launches(const struct job *job, const struct process *process,
                            const char *kernel)
{
    return number_map_get(process->launches, member_number(job->kernels, kernel));
}

bool process_has_loud_cause(const struct process *process)
{
    return member_is(process->cause, "type", "finding");
}

bool process_has_failed(const struct process *process)
{
    return member_is(process->summary, "ended", "died") ||
           member_number(process->summary, "exit_status") != 0;
}

bool process_can_be_reread(const struct process *process)
{
    return trace_can_be_reread(process->path);
}

struct rereading {
    void (*take)(json_t *line, void *data);
    void *data;
};

static bool take_line(const char *type, json_t *line, void *data)
{
    (void)type;
    const struct rereading *rereading = data;
    rereading->take(line, rereading->data);
    return true;
}

bool process_reread(const struct process *process, void (*take)(json_t *line, void *data),
                    void *data)
{
    struct rereading rereading = {take, data};
    if (!process_can_be_reread(process)) {
        cli_warn("%s: this reads a trace twice, so it needs a file and not a pipe.", process->path);
        return false;
    }
    return read_one_trace(process->path, process->ordinal,
                          (struct trace_handlers){.line = take_line, .data = &rereading});
}
