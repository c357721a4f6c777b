# However a program ends, it ends the same under the shim, and leaves a true trace. These run on the
# real driver too. AddressSanitizer's own exit, which allocates and stops threads, rules them out.

load ../../support/helpers

@test "a worker's _exit wins over any later end, and no exit handler runs" {
    for way in 0 1 2 3; do
        guest worker_exits_first "$way"
        exited 1
        [[ -z $output ]]
    done
    traced 'summary["exit_status"] == 1'
}

@test "so does a worker that exits after a failed call, or through errx" {
    for way in 0 1; do
        CUDAFIX_RING=16M guest worker_fails_first "$way"
        exited 1
    done
}

@test "an exit that has begun wins over a later _exit" {
    CUDAFIX_RING=16M guest main_exits_first
    exited 0
}

@test "a watchdog still ends an exit that hangs, also in a signal handler" {
    guest watchdog_ends_hung_handler
    exited 1
    guest watchdog_ends_hung_exit
    exited 1
    traced 'summary["exit_status"] == 1' 'header["problem"]'
}

@test "the trace is written before the exit handlers and destructors run" {
    for way in 0 1 2; do
        guest trace_comes_before_handlers "$way"
        printed "written 1"
    done
    traced 'summary["ended"] == "exit"'
    file_count '*.ring' 0
}

@test "a destructor's calls are all added to the trace" {
    guest destructor_calls 20000
    traced 'summary["dropped"] == 0' 'len(named("cuDeviceGet")) == 20000'
}

@test "a flood of calls during the exit is bounded, and the last ones are kept" {
    for case in destructor_calls threads_flood_during_exit; do
        CUDAFIX_RING=256K guest "$case" 1000000
        exited 0
        traced 'len(calls) < 50000' 'named("cuDeviceGet")' 'summary["ended"] == "exit"'
        grep -q '"label":"last"' traces/*.jsonl
    done
}

@test "an exit handler's finding and status reach the header" {
    for policy in always problem; do
        CUDAFIX_DUMP=$policy guest exit_handler_fails
        exited 3
        traced 'header["problem"]' 'summary["exit_status"] == 3' '"device-memory" in findings'
        sed -n 2p traces/*.jsonl | grep -q '"type":"finding"'
    done
}

@test "simulated: a call is in flight in the trace only if it still was at the very end" {
    [[ $DRIVER == simulated ]] || return 0
    guest call_in_flight_at_exit 0
    traced '"in_flight" in named("cuOccupancyMaxPotentialBlockSize")[0]' 'summary["dropped"] == 0'
    guest call_in_flight_at_exit 1
    traced 'not any("in_flight" in c for c in calls)' 'summary["dropped"] == 0'
}

@test "another thread's dump never replaces the last one" {
    for _ in {1..3}; do
        guest other_thread_dumps_during_exit
        traced 'summary["ended"] == "exit"'
        file_count '*.part' 0
    done
}

@test "a signal handler may call the driver while its thread changes chunks" {
    shim CUDAFIX_RING=64M CUDAFIX_DUMP=never "$PROGRAMS/guest" handler_interrupts_recording
    exited 0
}

# The real driver's own exit handlers call free, so there it is _exit.
@test "exit from a signal handler that has interrupted malloc" {
    [[ $DRIVER == simulated ]] && way=0 || way=1
    for _ in {1..12}; do
        CUDAFIX_KEEP=1K guest handler_interrupts_malloc "$way"
        exited 4
    done
}

@test "exit, _exit and quick_exit on a signal stack of 8 KiB" {
    for way in 0 1 2; do
        guest handler_has_small_stack "$way"
        exited 4
    done
    traced 'summary["exit_status"] == 4'
    file_count '*.ring' 0
}

@test "daemon and exec are no crashes, but a crash after a failed exec is" {
    guest becomes_daemon
    run "$CUDAFIX" report
    printed "exited with status 0."
    for way in "1 one" "2 two" "3 two"; do
        guest runs_shell "${way% *}"
        printed "a b ${way#* }"
        run "$CUDAFIX" report --format json
        holds 'it["verdict"]["kind"] == "healthy"' '"by exec" in it["verdict"]["text"][0]'
    done
    guest runs_shell 0
    run "$CUDAFIX" report
    printed "crashed or was killed."
}

@test "an exit from a deep-bound library, or from a constructor that runs before ours, is no crash" {
    guest library_exits "$PLUGINS/leaving.so"
    traced 'summary["ended"] == "exit"'
    rm -r traces
    bare LD_PRELOAD="$SHIM $PLUGINS/leaving.so" LEAVE_AT_LOAD=1 "$STEPS"
    traced 'summary["ended"] == "exit"'
}

@test "a sandboxed program that never calls the driver exits with no system call of ours" {
    for way in 0 1; do
        guest sandboxed "$way"
        exited 0
    done
}
