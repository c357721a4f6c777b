# ipc-vmm where something is refused or short, and as a guest. These need the simulated driver.

load ../../support/helpers
load ../../support/sharing

@test "memory that the driver will not make exportable is made as the program wrote it" {
    attempt SIM_PROFILE=no-export plain
    said "the driver would not make exportable" "cuIpcGetMemHandle(&handle, address) failed with error 1"
    refused_as ipc-vmm-export not-exportable
    traced 'all(c["result"] == "CUDA_SUCCESS" and "fix" not in c for c in named("cuMemCreate"))'
    play CUDAFIX_INJECT=cuMemCreate:error=1:when=3 unshareable
    refused_as ipc-vmm-export not-exportable
}

@test "and then fails as the program's own call would, after the other fixes have had their turn" {
    shim SIM_PROFILE=no-export "$STEPS" start physical=100G
    printed "physical 2"
    found device-memory
    shim SIM_PROFILE=no-export CUDAFIX_SPILL=1G "$STEPS" start fill-card=32M physical=100M physical=100M
    printed "physical 2 physical 0"
    said "repaired cuMemCreate (out of memory)"
}

@test "memory that comes after a wait can be shared" {
    play CUDAFIX_INJECT=cuMemCreate:error=2:for=50ms plain
    found wait ipc-vmm
}

@test "a range with spilled or imported memory in it is not shared" {
    play CUDAFIX_SPILL=1G CUDAFIX_FIXES=ipc-vmm,spill-at-once,-wait \
        CUDAFIX_INJECT=cuMemCreate:error=2:when=3 unshareable
    refused_as ipc-vmm-export spilled
    play imported
    refused_as ipc-vmm-export foreign
}

@test "a peer on another GPU gets access for its own" {
    play SIM_PROFILE=two-devices other-device
}

@test "an open that fails half-way names the step, and keeps nothing" {
    local step
    for step in cuMemAddressReserve:error=2:when=1..2 cuMem{ImportFromShareableHandle,Map,SetAccess}:error=101:when=2; do
        play refused-once CUDAFIX_INJECT="$step"
        said "could not be mapped here: ${step%%:*} failed with error"
        in_peer refused_as ipc-vmm-open step
    done
    play CUDAFIX_INJECT=cuMemExportToShareableHandle:error=304:when=1 refused-once
    said "could not export its memory: cuMemExportToShareableHandle failed with error 304"
}

@test "a peer reserves no more than the mappings need under ulimit -v, past 16 TiB, or if refused" {
    play thrifty
    play vast
    play plain CUDAFIX_INJECT=cuMemAddressReserve:error=2:when=1
    in_peer found ipc-vmm
}

@test "a side with no descriptor to spare says so, and works once it has" {
    play no-descriptors
    said "could not offer this memory: socket failed with errno 24" "Raise ulimit -n." \
        "could not be mapped here: receiving a descriptor failed with errno 24"
}

@test "a peer gives up on an owner that is stopped" {
    play stopped
    in_peer refused_as ipc-vmm-open no-answer
}

@test "and believes no answer that makes no sense" {
    play bad-answers
    in_peer refused_as ipc-vmm-open bad-answer
}

@test "a peer in another network namespace is told that this is why" {
    ((EUID == 0)) || skip "only root can make a namespace"
    play elsewhere
    [[ $output != "no namespaces" ]] || skip "this sandbox makes no namespaces"
    in_peer refused_as ipc-vmm-no-owner elsewhere
}

@test "the first export starts one thread, which takes no signals, and a peer starts none" {
    play thread
}

@test "that thread stays out of the driver once the owner's exit handlers run" {
    play exit
    in_peer refused_as ipc-vmm-no-owner exiting
}

@test "each call works on a small stack, with a cancellation pending" {
    play small-stack
    said "still has 2 MiB" "whose token is wrong"
}

@test "no descriptor takes the place of a closed stdin" {
    play no-stdio
}

@test "a socket of the program's that takes the number of the owner's is left alone" {
    play closed-socket
    said "the program has closed the socket"
    refused_as ipc-vmm-export closed
    in_peer refused_as ipc-vmm-no-owner ended
}

@test "a file that takes the number of the owner's other descriptor is not sent, locked or closed" {
    play closed-file
}

@test "nor is one that takes the number of the peer's" {
    play closed-in-peer
    said "still has 2 MiB of this memory open"
}

@test "an export whose thread is refused fails, and one beside it starts another (injected)" {
    play LD_PRELOAD="$SHIM $PLUGINS/refused_thread.so" no-thread
    said_once "pthread_create"
}

@test "a fork does not land while the owner's thread starts" {
    play LD_PRELOAD="$SHIM $PLUGINS/slow_threads.so" child-exits
    said_once "starting a slow thread"
}

@test "nor while it ends, after the program has closed its socket" {
    play LD_PRELOAD="$SHIM $PLUGINS/slow_threads.so" closed-socket
    said_once "starting a slow thread"
}
