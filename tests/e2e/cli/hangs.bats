# What a job that hangs is waiting for. These run on the real driver too.

load ../../support/helpers
load ../../support/kernels

# start [VARIABLE=VALUE...] -- CASE [ARGUMENT...]: in the background, as a process of one job.
start() {
    local variables=()
    while [[ $1 != -- ]]; do variables+=("$1") && shift; done
    env LD_PRELOAD="$SHIM" CUDAFIX_RUN=job "${variables[@]}" "${KERNELS[@]}" "${@:2}" 3>&- &
    background+=($!)
}

# verdict_becomes TEXT...: as verdict_has, within 20 s.
verdict_becomes() {
    for _ in {1..200}; do
        (verdict_has "$@") 2>/dev/null && break
        sleep 0.1
    done
    verdict_has "$@"
}

# run_becomes COUNT TEXT: the file "err" has that many lines with it, within 20 s.
run_becomes() {
    for _ in {1..200}; do
        (($(grep -cF "$2" err) >= $1)) && return
        sleep 0.1
    done
    fail "not said $1 times: $2: $(<err)"
}

HELD_CUDAFIX=(env ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD="$PLUGINS/held_reader.so" "$CUDAFIX")

kill_all() {
    kill -KILL "${background[@]}" 2>/dev/null || true
    wait "${background[@]}" 2>/dev/null || true
}

teardown() {
    ((${#background[@]} == 0)) || kill_all
    for ring in traces/*.ring; do rm -f "/dev/shm/cudafix-$(basename "$ring" .ring)"; done
}

@test "report says which call a thread is in, for how long and from which line, live or killed" {
    start -- spin
    verdict_becomes "was still running, inside cuCtxSynchronize." "has been in cuCtxSynchronize for " \
        "s, at $(line_of finish) in finish()."
    grep -q "run --pinpoint" report.json
    kill_all
    verdict_has "crashed or was killed" "had been in cuCtxSynchronize for up to "
    run ! grep "outside the driver" report.json
}

@test "with pinpoint it names the kernel that has not finished, also in a graph and once killed" {
    start CUDAFIX_PINPOINT=on -- spin
    verdict_becomes "The GPU has not finished spin_hold, launched at $(line_of spin) in spin()."
    kill_all
    verdict_has "The GPU had not finished spin_hold, launched at $(line_of spin)"
    teardown
    rm traces/*
    start CUDAFIX_PINPOINT=on -- spin_in_graph
    verdict_becomes "not finished spin_hold, captured at $(line_of spin_in_graph) in body(), in a graph replayed at"
}

@test "spinning on a query is a hang too, and does not push the launches out of the ring" {
    start CUDAFIX_PINPOINT=on CUDAFIX_RING=64K -- poll
    verdict_becomes "has been polling cuStreamQuery for " " s, at $(line_of poll) in poll(), and always got \"not ready\" (600)" \
        "not finished spin_hold"
    bare "$CUDAFIX" show --function cuLaunchKernel
    [[ $(grep -c cuLaunchKernel <<<"$output") == 101 ]]
}

@test "a loop that polls one stream or several and fills the ring is a stall all the same" {
    for streams in 1 3; do
        : >err
        "$CUDAFIX" run --stall 400ms --ring 64K "$PROGRAMS/polls" $streams 2>err 3>&- &
        background=($!)
        run_becomes 1 "stall: no progress"
        run_becomes 1 "was still running. Thread"
        sleep 0.8
        kill -TERM "${background[0]}"
        wait "${background[0]}" || true
        stderr=$(<err)
        said_once "has been polling cuStreamQuery"
    done
}

@test "a wait does not go back to a look at the stream before it was last synchronized" {
    start -- poll_after_look 2
    verdict_becomes "has been polling cuStreamQuery"
    "$PYTHON" -S -c 'import json, os, time
waited = json.load(open("report.json"))["processes"][0]["waits"][0]["waited_ns"] / 1e9
assert waited < time.time() - os.path.getmtime("ready") + 0.5, waited'
}

@test "a live ring is read as it was, though it goes round many times while that takes" {
    LD_PRELOAD=$SHIM CUDAFIX_RING=1M "$PROGRAMS/polls" 3>&- &
    background+=($!)
    verdict_becomes "has been polling cuStreamQuery"
    for verb in report show; do
        rm -f reading read-on
        "$STEPS" await=reading sleep-ms=800 touch=read-on >/dev/null 3>&- &
        "${HELD_CUDAFIX[@]}" $verb >$verb.out
        [[ -e read-on ]]
    done
    tr -s '\n ' ' ' <report.out | grep -q "has been polling cuStreamQuery" || fail "$(<report.out)"
    (($(grep -c cuStreamQuery show.out) > 500))
}

@test "a wait that ends while it is looked into is no stall" {
    "$STEPS" await=finished touch=read-on >/dev/null 3>&- &
    bare "${HELD_CUDAFIX[@]}" run --stall 300ms "${KERNELS[@]}" spin_until reading
    exited 0
    [[ -e reading ]]
    said_nothing
}

@test "polling events that each finish in time is none" {
    bare "$CUDAFIX" run --stall 500ms "${KERNELS[@]}" watch_events 1.2
    said_nothing
}

@test "the straggler is the rank that has not launched the collective" {
    start RANK=0 -- rank join
    start RANK=1 -- rank sleep
    start RANK=2 -- rank join
    verdict_becomes "The straggler is rank 1: ranks " " wait after launch 4 of ncclDevKernel_AllReduce_hold, launched at $(line_of rank)" \
        "rank 1 has launched it only 3 times. It is not in a driver call. Its last call was cuCtxSynchronize"
    "$CUDAFIX" report --bundle bundle.jsonl >whole
    kill_all
    verdict_has "The straggler is rank 1: "
    "$CUDAFIX" report bundle.jsonl | grep -q "The straggler is rank 1: ranks "
}

@test "it may have died, or have exited" {
    start RANK=0 -- rank join
    start RANK=1 -- rank die
    verdict_becomes "The straggler is rank 1: rank 0 waits after" "It has died."
    rm "$(grep -l '"rank":1' traces/*)"
    start RANK=1 -- rank leave
    verdict_becomes "The straggler is rank 1: rank 0 waits after" "It has exited with status 0."
}

@test "it may have queued the collective behind a kernel of its own that hangs" {
    for rank in 0 1 2; do start RANK=$rank CUDAFIX_PINPOINT=on -- rank "$( ((rank == 1)) && echo stuck || echo join)"; done
    verdict_becomes "The straggler is rank 1: ranks " " wait in launch 4 of" "rank 1 has not begun it." "has not finished spin_hold"
}

@test "one that has had collectives in another group is only said to be possible" {
    start RANK=0 -- rank join
    start RANK=1 -- rank ahead
    verdict_becomes "The straggler may be rank 1" "That holds if they are in one group."
}

@test "an earlier step of the job is no straggler, whatever rank it had" {
    for rank in "" 0 1; do env LD_PRELOAD="$SHIM" CUDAFIX_RUN=job RANK="$rank" "${KERNELS[@]}" healthy; done
    start RANK=0 -- rank join
    start RANK=1 -- rank sleep
    verdict_becomes "The straggler is rank 1: rank 0 waits" "only 3 times. It is not in a driver call."
}

@test "a rank that hangs after its collectives have finished waits for no other" {
    start RANK=0 -- rank spin
    start RANK=1 -- healthy
    "$STEPS" await=ready0 sleep-ms=600 >/dev/null
    verdict_has "has been in cuCtxSynchronize"
    run ! grep straggler report.json
}

@test "ranks that all wait in one collective have no straggler" {
    start RANK=0 -- rank join
    start RANK=1 -- rank join
    "$STEPS" await=ready0 await=ready1 sleep-ms=600 >/dev/null
    verdict_has "has been in cuCtxSynchronize for "
    run ! grep straggler report.json
}

@test "of a kernel that is not NCCL's, it takes pinpoint to say, and is only said to be possible" {
    start RANK=0 CUDAFIX_PINPOINT=on -- rank join spin
    start RANK=1 CUDAFIX_PINPOINT=on -- rank sleep spin
    verdict_becomes "The straggler may be rank 1: rank 0 waits in launch 4 of spin_hold" "if this kernel waits for its peers."
}

@test "run --stall gives the verdict once for each stall, and lets the job finish" {
    "$CUDAFIX" run --stall 700ms --pinpoint "${KERNELS[@]}" spin_until end1 end2 2>err 3>&- &
    background+=($!)
    for stall in 1 2; do
        run_becomes $stall "has not finished spin_hold, launched at $(line_of spin)"
        sleep 1
        [[ $(grep -c "stall: no progress for 700 ms" err) == "$stall" ]] || fail "$(<err)"
        touch end$stall
    done
    wait "${background[0]}"
    [[ $(grep -c "stall: no progress for 700 ms" err) == 2 ]] || fail "not twice"
}

@test "an idle server is no stall, nor is a long wait in which kernels finish" {
    bare "$CUDAFIX" run --stall 700ms "${KERNELS[@]}" idle 1.6
    said_nothing
    bare "$CUDAFIX" run --stall 700ms --pinpoint "${KERNELS[@]}" slow 1.6
    said_nothing
}

@test "run finishes a killed process's ring with its unfinished kernel, and removes its positions" {
    "$CUDAFIX" run --pinpoint "${KERNELS[@]}" spin 2>err 3>&- &
    background+=($!)
    verdict_becomes "has not finished spin_hold"
    local positions
    positions=/dev/shm/cudafix-$(basename traces/*.ring .ring)
    [[ -e $positions ]]
    kill -TERM "${background[0]}"
    wait "${background[0]}" || true
    grep -q "had not finished spin_hold" err
    [[ ! -e $positions ]]
}

@test "--stall refuses what is no duration, and a job without rings" {
    bare "$CUDAFIX" run --stall soon true
    exited 2
    said "--stall: 'soon' is not a duration"
    bare "$CUDAFIX" run --stall 1s --dump never true
    exited 2
}
