# Waiting where it can help, and only there. No test measures time: the trace counts attempts.

load ../../support/helpers

never_waited() {
    traced 'not any("attempts" in c for c in calls)' '"wait" not in findings'
}

@test "a program that starts while another is about to release the card" {
    in_background "$STEPS" start fill-card=16M touch=ready await=go sleep-ms=1000
    bare "$STEPS" init retain
    printed "retain 2"
    shim CUDAFIX_WAIT=1m "$STEPS" init touch=go retain kernels alloc=70G compute
    printed "retain 0" "compute 0"
    said_once "Turn off: CUDAFIX_FIXES=-wait"
    traced 'named("cuDevicePrimaryCtxRetain")[0]["fix"] == "wait"'
}

@test "an allocation of nearly the whole card waits for a neighbour to leave, on either allocator" {
    for way in "nothing alloc" "nothing async" "no-pools async"; do
        rm -f go
        in_background "$STEPS" start alloc=40G touch=ready await=go sleep-ms=1000
        shim SIM_PROFILE="${way% *}" CUDAFIX_WAIT=1m "$STEPS" start pool touch=go "${way#* }=79G"
        printed "${way#* } 0"
        traced 'findings["wait"]["outcome"] == "repaired"'
    done
}

@test "injected: not ready, busy and out of memory, also on driver 418" {
    export LD_LIBRARY_PATH=$BUILD/tests/sim-418
    export CUDAFIX_INJECT=cuInit:error=802:when=1..2,cuCtxCreate:error=46:when=1,cuMemAlloc:error=2:when=1..3
    shim CUDAFIX_FIXES=-wait "$STEPS" init init init create create alloc=1M
    printed "init 802 init 802 init 0 create 46 create 0 alloc 2"
    shim "$STEPS" init create alloc=1M
    printed "init 0 create 0 alloc 0"
    said_once "cudafix: repaired"
    traced '[c["attempts"] for c in calls] == [3, 2, 4]' 'findings["wait"]["count"] == 3'
}

@test "no wait for more than the card, for the process's own memory, or for other errors" {
    shim "$STEPS" start alloc=100G alloc=70G alloc=9900M alloc=0 fill-card=16M create
    printed "alloc 2 alloc 0 alloc 2 alloc 1 fill-card 0 create 2"
    never_waited
    shim CUDAFIX_INJECT=cuMemAlloc:error=801 "$STEPS" start alloc=1M
    never_waited
}

# bats test_tags=limits
@test "no wait for address space, which is explained" {
    shim "$STEPS" limit=8G init
    said "cuInit failed (out of memory): ulimit -v is" "Raise it"
    never_waited
    for step in alloc=40G reserve=100G async=40G; do
        shim "$STEPS" limit=32G start pool "$step"
        printed "${step%=*} 2"
        traced 'findings["address-space"]["evidence"]["need"] >= 40 << 30' '"wait" not in findings'
    done
    shim CUDAFIX_FIXES=-pool "$STEPS" limit=64G start async=1M
    said "the driver's pool needs 160 GiB"
    never_waited
    shim "$STEPS" start reserve=200000G
    said "more than a process has"
}

@test "a full card under a roomy address limit is not blamed on the limit" {
    shim "$STEPS" limit=300G start async=70G async=20G alloc=20G
    printed "async 0 async 2 alloc 2"
    found device-memory
}

@test "after a wait in vain, failures are at once until the neighbour changes" {
    in_background "$STEPS" start alloc=20G alloc=20G touch=ready await=shrink free touch=shrunk await=x
    shim CUDAFIX_WAIT=100ms "$STEPS" start alloc=70G alloc=1G free alloc=70G alloc=50G \
        touch=shrink await=shrunk alloc=70G
    said_once "waited"
    traced '["attempts" in c for c in named("cuMemAlloc_v2")] == [True, False, False, False, True]'
}

@test "CUDAFIX_WAIT=0 never waits" {
    shim CUDAFIX_WAIT=0 CUDAFIX_INJECT=cuMemAlloc:error=2:when=1 "$STEPS" start alloc=1M
    printed "alloc 2"
    never_waited
}

@test "Ctrl-C ends a wait, and another signal does not" {
    export CUDAFIX_WAIT=1m CUDAFIX_INJECT=cuMemAlloc:error=2:when=1..12
    shim "$STEPS" start pester=2 alloc=1M
    printed "alloc 2"
    shim "$STEPS" start pester=10 alloc=1M
    printed "alloc 0"
}

@test "a long wait reports its progress" {
    shim CUDAFIX_WAIT=10m CUDAFIX_INJECT=cuInit:error=802:for=5500ms "$STEPS" init
    printed "init 0"
    said_once "cuInit is waiting for the system to be ready:"
}

@test "a storm of signals does not cut a wait short" {
    shim CUDAFIX_WAIT=1m CUDAFIX_INJECT=cuMemAlloc:error=2 timeout 1 "$STEPS" start block=2 storm=10 alloc=1M
    exited 124
}

@test "waits in vain share one budget, which a wait that succeeds refills" {
    local probe=(alloc=70G touch=N await=N-done) steps=() neighbour=()
    for round in 1 2 3 4; do
        steps+=("${probe[@]/N/$round}")
        neighbour+=("await=$round" alloc=4G "touch=$round-done")
    done
    in_background "$STEPS" start alloc=20G touch=ready "${neighbour[@]}" await=x
    shim CUDAFIX_WAIT=100ms "$STEPS" start "${steps[@]}"
    traced '["attempts" in c for c in named("cuMemAlloc_v2")] == [True, True, False, False]'

    shim CUDAFIX_WAIT=100ms CUDAFIX_INJECT=cuMemAlloc:error=2,cuCtxCreate:error=46:when=1,cuIpcGetMemHandle:error=2,cuInit:error=802:when=2+ \
        "$STEPS" start alloc=1M create export init
    traced 'all(c["attempts"] > 1 for c in calls[-4:])'
}

@test "a retry that meets a kernel's fault reports it, and hands out no marked handle" {
    for wait in 0 1m; do
        shim CUDAFIX_WAIT=$wait CUDAFIX_INJECT=cuIpcGetMemHandle:error=2:when=1,cuIpcGetMemHandle:error=700 \
            "$STEPS" start alloc=1M export
        printed "export 700"
        found kernel-fault
    done
    shim CUDAFIX_INJECT=cuIpcGetMemHandle:error=2:when=1,cuIpcGetMemHandle:error=1 "$STEPS" start alloc=1M export
    printed "export 2"
    shim CUDAFIX_INJECT=cuMemAlloc:error=2:when=1,cuMemAlloc:error=700 "$STEPS" start alloc=1M
    printed "alloc 700"
}

# bats test_tags=host
@test "a signal handler that runs during a wait has the program's own mask" {
    shim CUDAFIX_WAIT=1m CUDAFIX_INJECT=cuMemAlloc:error=2:for=5s "$STEPS" start exec-in-handler alloc=1M
    [[ $output == *$'SigBlk:\t0000000000000000' ]]
}
