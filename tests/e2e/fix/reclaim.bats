# pool-reclaim, on either driver. The card has room for one block of 2 GiB, and not for two.

load ../../support/helpers

FREED=(start fill-card=3G async=2G free-async)

# cures CASE RESULT: which it does not get without the fix. Only its own waiting is on.
cures() {
    shim CUDAFIX_FIXES=-wait,-pool-reclaim "$PROGRAMS/reclaim" "$1"
    exited 0
    [[ " ${output//$'\n'/ } " != *" $2 "* ]] || fail "should have failed without the fix"
    shim CUDAFIX_FIXES=-wait CUDAFIX_WAIT="${WAIT:-10s}" "$PROGRAMS/reclaim" "$1"
    exited 0
    printed "$2"
    traced 'findings["pool-reclaim"]["outcome"] == "repaired"'
}

@test "a free that nobody has synchronized with is got back for each other allocator" {
    local steps
    for steps in alloc=2G physical=2G "new-pool from-pool=2G"; do
        read -ra steps <<<"$steps"
        bare "$STEPS" "${FREED[@]}" "${steps[@]}"
        printed "${steps[-1]%=*} 2"
        shim "$STEPS" "${FREED[@]}" "${steps[@]}"
        printed "${steps[-1]%=*} 0"
        said_once "still held memory from cuMemFreeAsync"
        said "Turn off: CUDAFIX_FIXES=-pool-reclaim"
        found pool-reclaim
        traced 'calls[-1]["fix"] == "pool-reclaim"'
    done
}

@test "it needs no other fix" {
    shim CUDAFIX_FIXES=none "$STEPS" "${FREED[@]}" alloc=2G
    printed "alloc 2"
    shim CUDAFIX_FIXES=none,pool-reclaim "$STEPS" "${FREED[@]}" alloc=2G compute
    printed "alloc 0 compute 0"
}

@test "it takes no credit for frees that the program has synchronized with" {
    shim CUDAFIX_INJECT=cuMemAlloc:error=2:when=1 "$STEPS" start async=2G free-async sync alloc=2G
    printed "alloc 0"
    found wait
}

@test "a free behind running work is waited for, unless CUDAFIX_WAIT is 0" {
    cures running "alloc 0 errors 0"
    said "for their stream to be idle"
    shim CUDAFIX_WAIT=0 "$PROGRAMS/reclaim" running
    printed "alloc 2 errors 0"
}

@test "a free behind a collective is waited for once, without blocking, and got back later" {
    WAIT=100ms cures behind_a_collective "alloc 2 alloc 2 stalled 1 alloc 0"
    traced '["attempts" in c for c in named("cuMemAlloc_v2")[-3:]] == [True, False, True]'
}

@test "a collective on another stream is not waited for" {
    cures beside_a_collective "alloc 0 stalled 1"
}

@test "a free on the null stream does not make blocking streams wait for each other" {
    shim CUDAFIX_WAIT=50ms "$PROGRAMS/reclaim" null_stream
    printed "alloc 2 stalled 1"
}

@test "no stream is asked or waited for during a capture, which it could join at any moment" {
    for name in beside_a_capture in_a_capture under_a_blocking_capture; do
        cures $name "create 2 capture 0 alloc 0"
        traced '"attempts" not in named("cuMemCreate")[0]'
    done
}

@test "a capture that was ruined is over once it has been ended" {
    cures after_a_ruined_capture "capture 901 alloc 0"
    cures after_captures_in_two_contexts "capture 901 alloc 0"
}

@test "frees after a synchronization or a context's end" {
    for name in after_a_synchronization ended_context; do
        cures $name "alloc 0"
    done
}

@test "frees on destroyed streams, and on an ended thread's own" {
    for name in destroyed destroyed_while_busy another_thread; do
        if [[ $DRIVER == real ]]; then
            # It gives back by itself what a destroyed stream had freed.
            shim CUDAFIX_FIXES=-wait "$PROGRAMS/reclaim" $name
            printed "alloc 0"
        else
            cures $name "alloc 0"
        fi
    done
}

@test "no wait for a request that the process's live memory leaves no room for" {
    shim CUDAFIX_WAIT=1m "$STEPS" "${FREED[@]}" alloc=10G
    printed "alloc 2"
    traced '"waited_ns" not in findings["device-memory"]["evidence"]'
}

@test "threads capture and destroy their streams while another runs out of memory" {
    cures threads "alloc 0"
}

@test "no wait for a free that is too small to help" {
    shim CUDAFIX_FIXES=-wait "$PROGRAMS/reclaim" too_small
    printed "alloc 2 stalled 1"
    traced '"attempts" not in named("cuMemAlloc_v2")[-1]'
}

@test "it takes no credit for room that came otherwise while it waited (injected)" {
    shim CUDAFIX_FIXES=-wait CUDAFIX_INJECT=cuMemAllocPitch:error=2:when=1 "$PROGRAMS/reclaim" room_from_elsewhere
    printed "alloc 0 stalled 1"
    said "it worked after waiting" "the room came in another way"
    [[ $stderr != *"still held"* ]]
}

@test "a free that has run, on a stream that later work keeps busy, is not said to be queued" {
    shim CUDAFIX_FIXES=-wait CUDAFIX_WAIT=50ms "$PROGRAMS/reclaim" before_a_collective
    printed "alloc 2 stalled 1"
    said "has not synchronized with"
}

@test "the stand-in pool ruins no capture that a stream is joining" {
    shim CUDAFIX_FIXES=pool-always "$PROGRAMS/reclaim" joining
    exited 0
}
