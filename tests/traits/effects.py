"""What the shim does about each trait of scripts/wrappers/functions.txt.

A test runs once for each function that has its traits, in a process of its own.
"""

import ctypes
import os
import struct
from pathlib import Path

from functions import FUNCTIONS, having
from program import SIZE, is_in_memory, read_word, usual_word

OUT_OF_MEMORY, DEVICE_UNAVAILABLE, NO_GL_CONTEXT, ILLEGAL_ADDRESS = 2, 46, 219, 700
INVALID_VALUE, NOT_READY, NOT_SUPPORTED, UNKNOWN = 1, 600, 801, 999
NOT_INITIALIZED, INVALID_CONTEXT, INVALID_HANDLE = 3, 201, 400
STREAM, OTHER_STREAM, EVENT = 0x500, 0x510, 0x600
# For each kind of memory, a function that allocates it and one that frees it.
KINDS = {
    "plain_memory": ("cuMemAlloc_v2", "cuMemFree_v2"),
    "managed_memory": ("cuMemAllocManaged", "cuMemFree_v2"),
    "pool_memory": ("cuMemAllocAsync", "cuMemFreeAsync"),
    "physical_memory": ("cuMemCreate", "cuMemRelease"),
    "array_memory": ("cuArrayCreate_v2", "cuArrayDestroy"),
}
PLAIN_COPIES = {"cuMemcpy", "cuMemcpyHtoD", "cuMemcpyDtoH", "cuMemcpyDtoD"}
EFFECTS = []
SWEEPS = []


def for_each(*traits, where=lambda f: True, also=()):
    """ALSO names further traits whose effect the test tells apart."""

    def add(test):
        test.functions = [f for f in having(*traits) if where(f)]
        test.traits = {trait for trait in (*traits, *also) if trait[0] != "-"}
        EFFECTS.append(test)

    return add


def of_families(*families):
    return lambda f: f.family in families


def kind_of(f):
    [kind] = KINDS.keys() & f.traits
    return kind


def free(program, f, memory):
    program.call(f, address=memory, handle=memory)


def leave_idle_block(program, stream=0):
    """With the stand-in on."""
    block = program.call("cuMemAllocAsync", stream=stream)
    program.call("cuMemFreeAsync", address=block, stream=stream)
    program.driver.calls.clear()


def gave_block_back(program):
    return bool(program.driver.received("cuMemFree_v2"))


def fault(program):
    """Returns the evidence of the explanation."""
    program.driver.errors["cuEventQuery"] = [ILLEGAL_ADDRESS]
    program.attempt("cuEventQuery")
    return program.trace().findings["kernel-fault"]["evidence"]


def find_kernel(program, name):
    return program.call("cuModuleGetFunction", name=name.encode())


def fail_once(program, f, error, **given):
    program.driver.errors[f.name] = [error]
    program.driver.calls.clear()
    return program.attempt(f, **given)[0]


# Every function, in one process. These say nothing of special handling, and so cover none.


def as_recorded(p, word):
    """None for what a trace gives by name, or not at all."""
    return {
        "SIGNED": word,
        "UNSIGNED": word,
        "ADDRESS": hex(word),
        "TEXT": "text",
        "FLOAT": 1.5,
        "LOCATION": {"type": word, "id": 0},
    }.get(p.kind)


def distinct_words(f):
    half = struct.unpack("I", struct.pack("f", 1.5))[0]
    return [
        usual_word(f, index) if is_in_memory(p) else half if p.kind == "FLOAT" else 0x40 + index
        for index, p in enumerate(f.params)
    ]


@SWEEPS.append
def each_function_reaches_the_driver_and_is_recorded_with_its_arguments(program):
    program.start(fixes="none")
    expected = []
    for f in FUNCTIONS.values():
        # The first call chooses the function's route, and the later ones take it.
        for status in 0, 0, UNKNOWN:
            words = distinct_words(f)
            program.driver.errors[f.name] = [status] if status else []
            program.driver.calls.clear()
            assert program.call_with(f, words) == status, f.name
            args = {}
            for p, word, seen in zip(f.params, words, program.driver.received(f.name)[0]):
                assert seen == word or (p.kind == "OPAQUE" and not p.output), (f.name, p.key)
                if not (p.output and status):
                    args[p.key] = as_recorded(p, read_word(word) if p.output else word)
            expected.append((f, args, "CUDA_ERROR_UNKNOWN" if status else "CUDA_SUCCESS"))
    calls = program.trace().calls[3:]
    assert len(calls) == len(expected)
    for call, (f, args, result) in zip(calls, expected):
        assert (call["fn"], call["result"]) == (f.name, result), call
        assert list(call["args"]) == [p.key for p in f.params], call
        for p in f.params:
            is_comparable = args.get(p.key) is not None and not (p.output and p.kind == "FLOAT")
            assert not is_comparable or call["args"][p.key] == args[p.key], (call, args)


@SWEEPS.append
def no_function_but_a_repeatable_one_is_repeated(program):
    program.start(fixes="pool-always,wait")
    for f in having("-repeatable", "-ends_context"):
        leave_idle_block(program)
        words = [usual_word(f, index) for index in range(len(f.params))]
        program.driver.errors[f.name] = [OUT_OF_MEMORY]
        program.call_with(f, words)
        program.driver.errors.clear()
    repeated = [call["fn"] for call in program.trace().calls if call.get("attempts", 0) > 1]
    assert not repeated, repeated


# Memory.


# The ledger does not read the array descriptors of CUDA 3.1 and before.
def has_known_size(f):
    return not any("DESCRIPTOR_v1" in p.type for p in f.params)


@for_each("allocates", "-managed_memory", where=has_known_size)
def an_allocation_is_held_until_it_is_freed(program, f):
    program.start()
    memory = program.call(f)
    assert program.trace().held == SIZE
    free(program, KINDS[kind_of(f)][1], memory)
    assert program.trace().held == 0


@for_each("allocates", "-managed_memory", where=has_known_size, also=KINDS)
def only_pool_and_physical_memory_outlive_their_context(program, f):
    program.start()
    context = program.call("cuCtxCreate_v2")
    program.call(f)
    program.call("cuCtxDestroy_v2", context=context)
    outlives = kind_of(f) in ("pool_memory", "physical_memory")
    assert program.trace().held == (SIZE if outlives else 0)


@for_each("allocates", "managed_memory")
def managed_memory_is_known_until_it_ends_but_not_held(program, f):
    def explanation_of_export(memory):
        fail_once(program, FUNCTIONS["cuIpcGetMemHandle"], INVALID_VALUE, address=memory)
        return program.trace().findings.get("ipc-memory-kind")

    program.start()
    kept, freed = program.call(f), program.call(f)
    context = program.call("cuCtxCreate_v2")
    lost = program.call(f)
    program.call("cuCtxDestroy_v2", context=context)
    free(program, "cuMemFree_v2", freed)
    assert not explanation_of_export(freed) and not explanation_of_export(lost)
    assert explanation_of_export(kept)["evidence"]["size"] == SIZE
    assert program.trace().held == 0


@for_each("frees")
def a_free_counts_only_if_it_succeeds(program, f):
    program.start()
    memory = program.call(KINDS[kind_of(f)][0])
    fail_once(program, f, UNKNOWN, address=memory, handle=memory)
    assert program.trace().held == SIZE
    free(program, f, memory)
    assert program.trace().held == 0


@for_each("retains_memory")
def a_retained_handle_takes_one_more_release(program, f):
    program.start()
    handle = program.driver.next_result = program.call("cuMemCreate")
    assert program.call(f) == handle
    for held in SIZE, 0:
        free(program, "cuMemRelease", handle)
        assert program.trace().held == held


def map_and_unmap(program, mapper, unmapper):
    program.start()
    handle, address = program.call("cuMemCreate"), program.call("cuMemAddressReserve")
    program.call(mapper, handle=handle, address=address)
    free(program, "cuMemRelease", handle)
    assert program.trace().held == SIZE
    program.call(unmapper, address=address)
    assert program.trace().held == 0


@for_each("maps")
def a_mapping_keeps_released_memory(program, f):
    map_and_unmap(program, f, "cuMemUnmap")


@for_each("unmaps")
def released_memory_goes_with_its_mapping(program, f):
    map_and_unmap(program, "cuMemMap", f)


@for_each("pins_host_memory")
def a_failure_to_pin_is_blamed_on_the_host(program, f):
    program.start()
    assert fail_once(program, f, OUT_OF_MEMORY) == OUT_OF_MEMORY
    assert program.trace().findings["pinned-memory"]["evidence"]["asked"] == SIZE


def pinned_at_failure(program):
    assert fail_once(program, FUNCTIONS["cuMemHostAlloc"], OUT_OF_MEMORY) == OUT_OF_MEMORY
    return program.trace().findings["pinned-memory"]["evidence"]["pinned"]


@for_each("pins_host_memory")
def pinned_memory_is_counted_apart(program, f):
    program.start()
    program.call(f)
    assert pinned_at_failure(program) == SIZE and program.trace().held == 0


@for_each("unpins_host_memory")
def unpinned_memory_is_not_counted(program, f):
    program.start()
    program.call("cuMemHostRegister_v2", address=0x7000)
    program.call("cuMemHostRegister_v2", address=0x9000)
    program.call(f, address=0x7000)
    assert pinned_at_failure(program) == SIZE


@for_each("hint")
def a_hint_is_skipped_only_where_the_device_takes_none(program, f):
    program.start()
    invalid_device = 101
    assert fail_once(program, f, NOT_SUPPORTED) == 0
    assert fail_once(program, f, invalid_device) == invalid_device
    program.driver.attributes = 0
    assert fail_once(program, f, invalid_device) == 0


# Out of memory. The stand-in serves pool memory itself, and so does not repeat those calls.


@for_each("repeatable", "-pool_memory")
def it_is_repeated_once_idle_blocks_have_gone_back(program, f):
    program.start(fixes="pool-always")
    leave_idle_block(program)
    assert fail_once(program, f, OUT_OF_MEMORY) == 0
    assert gave_block_back(program)
    assert program.trace().calls[-1]["attempts"] == 2


@for_each("repeatable", "allocates")
def an_allocation_waits_for_a_neighbour(program, f):
    program.start(fixes="none,wait")
    assert fail_once(program, f, OUT_OF_MEMORY) == 0
    assert program.trace().calls[-1]["fix"] == "wait"


@for_each("repeatable", "maps_resource")
def a_map_waits_for_a_neighbour(program, f):
    program.start(fixes="none,wait")
    assert fail_once(program, f, OUT_OF_MEMORY) == 0
    assert program.trace().calls[-1]["fix"] == "wait"


@for_each("repeatable", "loads_code")
def loading_code_does_not_wait(program, f):
    program.start(fixes="none,wait")
    assert fail_once(program, f, OUT_OF_MEMORY) == OUT_OF_MEMORY


# Contexts.


@for_each("makes_context", "repeatable")
def a_context_waits_for_a_busy_device(program, f):
    program.start(fixes="none,wait")
    assert fail_once(program, f, DEVICE_UNAVAILABLE) == 0
    assert program.trace().calls[-1]["fix"] == "wait"


@for_each("makes_context")
def a_synchronization_of_a_second_context_clears_no_suspect(program, f):
    program.start()
    program.call("cuLaunchKernel")
    context = program.call(f, device=1)
    if "primary_context" in f.traits:
        program.call("cuCtxSetCurrent", context=context)
    program.call("cuCtxSynchronize")
    assert fault(program)["launches"] == 1


@for_each("ends_context", also=["primary_context"])
def the_end_of_a_context_drops_its_memory_and_no_other(program, f):
    program.start()
    program.call("cuMemAlloc_v2", size=SIZE)
    context = program.call("cuCtxCreate_v2")
    program.call("cuMemAlloc_v2", size=2 * SIZE)
    program.call(f, context=context)
    assert program.trace().held == (2 * SIZE if "primary_context" in f.traits else SIZE)


@for_each("ends_context")
def the_end_of_a_context_takes_the_stand_ins_blocks(program, f):
    program.start(fixes="pool-always")
    context = None if "primary_context" in f.traits else program.call("cuCtxCreate_v2")
    if context:
        program.call("cuDevicePrimaryCtxRelease_v2")
    block = program.call("cuMemAllocAsync")
    program.call("cuMemFreeAsync", address=block)
    program.call(f, context=context)
    if not context:
        program.call("cuDevicePrimaryCtxRetain")
    assert program.trace().held == 0
    program.driver.contexts.append(program.call("cuCtxCreate_v2"))
    assert program.call("cuMemAllocAsync") != block


# Work.


@for_each("launches", "any_stream")
def a_launch_on_unknown_streams_is_a_suspect_until_the_context_has_finished(program, f):
    program.start()
    program.call(f)
    program.call("cuCtxSynchronize")
    program.call(f)
    program.call("cuStreamSynchronize")
    assert fault(program)["launches"] == 1


@for_each("launches", "-any_stream")
def a_launch_is_a_suspect_until_its_own_stream_has_finished(program, f):
    program.start()
    finished, pending = find_kernel(program, "finished"), find_kernel(program, "pending")
    has_stream = "stream" in f.roles or "config" in f.roles
    program.call(f, kernel=finished, stream=STREAM)
    program.call("cuStreamSynchronize", stream=STREAM if has_stream else 0)
    program.call(f, kernel=pending, stream=STREAM)
    program.call("cuStreamSynchronize", stream=OTHER_STREAM)
    evidence = fault(program)
    assert evidence["launches"] == 1, evidence
    assert evidence["kernels"] == ["pending" if "kernel" in f.roles else "(a graph)"], evidence


@for_each("synchronizes", where=lambda f: "event" not in f.roles, also=["whole_context", "copies"])
def a_synchronization_clears_the_suspects_of_its_stream_or_context(program, f):
    program.start()
    launch = "cuLaunchKernel_ptsz" if f.is_per_thread else "cuLaunchKernel"
    program.call(launch, kernel=find_kernel(program, "default"))
    program.call(launch, kernel=find_kernel(program, "other"), stream=STREAM)
    program.call(f)
    assert fault(program).get("kernels") == (None if "whole_context" in f.traits else ["other"])


@for_each("synchronizes", where=lambda f: "event" in f.roles)
def waiting_for_an_earlier_event_clears_no_suspect(program, f):
    program.start()
    program.call("cuEventRecord")
    program.call("cuLaunchKernel")
    program.call(f)
    assert fault(program)["launches"] == 1


@for_each("edits_graph")
def pinpoint_knows_that_its_marks_miss_what_is_added_by_hand(program, f):
    program.start(pinpoint="on")
    assert "untracked_graphs" not in program.trace().summary
    program.call(f)
    assert program.trace().summary["untracked_graphs"]


@for_each("records_event")
def a_complete_event_clears_the_suspects_that_it_was_recorded_behind(program, f):
    program.start()
    launch = "cuLaunchKernel_ptsz" if f.is_per_thread else "cuLaunchKernel"
    program.call(launch, kernel=find_kernel(program, "before"))
    program.call(f, event=EVENT)
    program.call(launch, kernel=find_kernel(program, "after"))
    program.call("cuEventSynchronize", event=EVENT)
    # What a green context's event covers is not followed.
    is_followed = "stream" in f.roles or "whole_context" in f.traits
    assert fault(program)["kernels"] == ["after"] + ["before"] * (not is_followed)


@for_each("queues_work", "-synchronizes", "-launches")
def other_work_counts_as_no_launch_and_clears_none(program, f):
    program.start()
    program.call("cuLaunchKernel", kernel=find_kernel(program, "pending"))
    program.call(f)
    evidence = fault(program)
    assert (evidence["launches"], evidence["kernels"]) == (1, ["pending"]), evidence


@for_each("synchronizes", "-copies")
def a_synchronization_gives_idle_blocks_back(program, f):
    program.start(fixes="pool-always")
    leave_idle_block(program)
    program.call(f)
    assert gave_block_back(program)


def keeps_blocks_while_busy(program, stream):
    leave_idle_block(program)
    program.driver.busy_streams.add(stream)
    program.call("cuStreamSynchronize")
    assert not gave_block_back(program)
    program.driver.busy_streams.clear()
    program.call("cuStreamSynchronize")
    assert gave_block_back(program)


@for_each("makes_stream")
def no_block_goes_back_while_the_new_stream_is_busy(program, f):
    program.start(fixes="pool-always")
    keeps_blocks_while_busy(program, program.call(f))


@for_each("begins_capture")
def a_capture_makes_an_unseen_stream_known(program, f):
    program.start(fixes="pool-always")
    program.call(f, stream=STREAM)
    keeps_blocks_while_busy(program, STREAM)


@for_each("polls")
def not_ready_is_no_failure(program, f):
    program.start()
    assert fail_once(program, f, NOT_READY) == NOT_READY
    assert not program.trace().findings


@for_each("finds_kernel")
def a_look_up_names_the_launches_of_its_kernel(program, f):
    program.start()
    of_library = program.call("cuLibraryGetKernel", name=b"inherited")
    program.call("cuLaunchKernel", kernel=program.call(f, name=b"own", kernel=of_library))
    assert program.trace().calls[-1]["kernel"] == ("own" if "name" in f.roles else "inherited")


def capture_an_allocation(program):
    """Returns the graph."""
    program.start(fixes="pool-always")
    program.driver.capturing_streams.add(STREAM)
    program.call("cuMemAllocAsync", stream=STREAM)
    program.driver.capturing_streams.clear()
    return program.driver.graph


@for_each("instantiates")
def a_graph_with_the_stand_ins_memory_has_one_executable(program, f):
    graph = capture_an_allocation(program)
    executable = program.call(f, graph=graph)
    assert program.attempt(f, graph=graph)[0] == NOT_SUPPORTED
    program.call("cuGraphExecDestroy", executable=executable)
    program.call(f, graph=graph)


COPY_A_GRAPH = of_families(
    "cuGraphClone",
    "cuGraphAddChildGraphNode",
    "cuGraphExecChildGraphNodeSetParams",
    "cuGraphRemoveDependencies",
)


@for_each(where=COPY_A_GRAPH)
def only_a_graph_without_the_stand_ins_memory_is_copied_or_rewired(program, f):
    graph = capture_an_allocation(program)
    program.call(f, graph=graph + 0x10)
    assert program.attempt(f, graph=graph)[0] == NOT_SUPPORTED
    assert "pool-graph" in program.trace().findings


@for_each(where=of_families("cuStreamUpdateCaptureDependencies"))
def a_capture_reuses_no_block_across_new_dependencies(program, f):
    def allocate_and_free():
        block = program.call("cuMemAllocAsync", stream=STREAM)
        program.call("cuMemFreeAsync", address=block, stream=STREAM)
        return block

    program.start(fixes="pool-always")
    program.driver.capturing_streams.add(STREAM)
    block = allocate_and_free()
    assert allocate_and_free() == block
    program.call(f, stream=STREAM)
    assert allocate_and_free() != block


# Pools, and features that a device may lack.


def check_refusal(program, f, cause):
    program.start(fixes="none")
    fail_once(program, f, NOT_SUPPORTED)
    assert (cause in program.trace().findings) == ("has_choices" not in f.traits)
    program.driver.attributes = 0
    fail_once(program, f, NOT_SUPPORTED)
    assert cause in program.trace().findings


@for_each("needs_pools", also=["has_choices"])
def a_refusal_means_no_pools_unless_it_may_be_of_a_choice(program, f):
    check_refusal(program, f, "no-pools")


@for_each("needs_vmm")
def a_refusal_means_no_vmm_unless_it_may_be_of_a_choice(program, f):
    check_refusal(program, f, "no-vmm")


@for_each("gives_pool", "needs_pools", also=["default_pool"])
def a_refused_pool_is_stood_in_for(program, f):
    program.start()
    for refusing in having("needs_pools"):
        program.driver.errors[refusing.name] = [NOT_SUPPORTED] * 9
    pool = program.call(f)
    program.call("cuMemAllocFromPoolAsync", pool=pool)
    assert program.trace().held == SIZE
    is_default = "default_pool" in f.traits or "current_pool" in f.traits
    assert (pool == program.call("cuDeviceGetDefaultMemPool")) == is_default


@for_each("gives_pool", "-needs_pools")
def an_imported_pool_is_the_drivers_and_never_the_default(program, f):
    program.start(fixes="pool-always")
    assert fail_once(program, f, NOT_SUPPORTED) == NOT_SUPPORTED
    imported = program.driver.next_result = 0x900
    assert program.call(f) == imported
    assert program.call("cuDeviceGetDefaultMemPool") != imported
    program.call("cuMemPoolTrimTo", pool=imported)
    assert program.driver.received("cuMemPoolTrimTo")[0][0] == imported


@for_each("current_pool")
def the_current_pool_is_the_one_last_set(program, f):
    program.start(fixes="pool-always")
    pool = program.call("cuMemPoolCreate")
    gets = "gives_pool" in f.traits
    program.call("cuDeviceSetMemPool" if gets else f, pool=pool)
    assert program.call(f if gets else "cuDeviceGetMemPool") == pool


@for_each("takes_pool")
def the_driver_never_sees_a_stand_ins_handle(program, f):
    program.start(fixes="pool-always")
    pool = program.call("cuMemPoolCreate")
    assert not program.driver.received("cuMemPoolCreate")
    program.attempt(f, pool=pool)
    assert program.trace().calls[-1]["fix"] == "pool"
    assert not any(pool in words for _, words in program.driver.calls)


# Errors that are no failure.


@for_each("getter")
def asking_without_a_context_leaves_no_note(program, f):
    program.start()
    assert fail_once(program, f, INVALID_CONTEXT) == INVALID_CONTEXT
    assert len(program.trace().notes) == (f.family in ("cuMemGetInfo", "cuKernelGetFunction"))
    fail_once(program, f, INVALID_HANDLE)
    assert program.trace().notes[0]["evidence"]["error"] == INVALID_HANDLE


@for_each("copies", where=lambda f: f.family.removesuffix("Async") in PLAIN_COPIES)
def a_copy_past_its_allocation_is_measured(program, f):
    program.start()
    memory = program.call("cuMemAlloc_v2")
    ends = dict.fromkeys(["dst", "src", "dstDevice", "srcDevice"], memory + 8)
    fail_once(program, f, INVALID_VALUE, size=SIZE - 8, **ends)
    fail_once(program, f, INVALID_VALUE, **ends)
    notes = {note["id"]: note for note in program.trace().notes}
    assert notes["bad-range"]["count"] == 1 and notes["bad-range"]["evidence"]["offset"] == 8


@for_each("ipc", where=lambda f: "Open" in f.name)
def a_process_knows_its_own_handle(program, f):
    program.start()
    handle = bytes(range(64))
    fail_once(program, f, INVALID_CONTEXT, handle=handle)
    assert not program.trace().findings
    program.call(f.family.replace("Open", "Get"), pHandle=handle)
    fail_once(program, f, INVALID_CONTEXT, handle=handle)
    assert "its own handle" in program.trace().findings["ipc-platform"]["message"]


@for_each(where=of_families("cuGetExportTable", "cuMemHostGetFlags", "cuMemRetainAllocationHandle"))
def no_is_an_answer_to_an_inquiry(program, f):
    program.start()
    assert fail_once(program, f, INVALID_VALUE) == INVALID_VALUE
    assert not program.trace().notes


@for_each(where=of_families("cuModuleUnload", "cuLibraryUnload", "cuDevicePrimaryCtxRelease"))
def the_runtimes_exit_in_a_forked_child_is_not_blamed(program, f):
    program.start()
    if os.fork() == 0:
        fail_once(program, f, NOT_INITIALIZED)
        ctypes.CDLL(None).cudafix_dump()
        os._exit(0)
    os.wait()
    traces = [path.read_text() for path in Path(os.environ["CUDAFIX_DIR"]).rglob("*.jsonl")]
    assert any("NOT_INITIALIZED" in trace for trace in traces)
    assert not any("fork-after-init" in trace for trace in traces)


# Graphics. tests/gl has the bridge.


@for_each("starts_gl_interop")
def a_refusal_without_a_gl_context_is_explained(program, f):
    program.start()
    assert fail_once(program, f, NO_GL_CONTEXT) == NO_GL_CONTEXT
    assert "gl-no-context" in program.trace().findings
