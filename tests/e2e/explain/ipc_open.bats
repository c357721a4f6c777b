# Handles that do not open, with the exporter's trace beside the opener's. These run on either driver.

load ../../support/helpers
load ../../support/errors

# opener [VARIABLE=VALUE...] -- STEP...: under the shim, beside the traces that are there.
opener() {
    local settings=()
    while [[ $1 != -- ]]; do settings+=("$1") && shift; done
    bare LD_PRELOAD="$SHIM" "${settings[@]}" "${ERRORS[@]}" start "${@:2}"
}

exporter_that_stays() {
    in_background LD_PRELOAD="$SHIM" "${ERRORS[@]}" start "$@" linger
}

# edit_exporter SED_SCRIPT: its trace is then another machine's, as simulated.
edit_exporter() {
    sed -i "1$1" "$(grep -l cuIpcGetMemHandle "$CUDAFIX_DIR"/*.jsonl)"
}

@test "a handle that was never filled in, and one's own" {
    head -c 64 /dev/zero >zeros
    for kind in memory event; do
        shim "${ERRORS[@]}" start "open_$kind=zeros"
        said_once "all zeros"
        verdict_says ipc-open "never filled in"
    done
    shim "${ERRORS[@]}" start export_event=handle open_event=handle
    verdict_says ipc-platform "its own handle"
}

@test "a made-up handle is quiet, and is not taken for one's own" {
    printf '%064d' 7 >made-up
    shim "${ERRORS[@]}" start export=handle open_memory=made-up
    said_nothing
    verdict_says ipc-open "Known causes" "exporter's trace too" '!own handle'
    shim "${ERRORS[@]}" start export=handle
    opener -- open_memory=made-up
    verdict_says ipc-open "No trace here has this handle's export"
}

@test "the exporter has exited (for an event, the refusal is injected)" {
    shim "${ERRORS[@]}" start export=handle
    opener -- open_memory=handle
    verdict_says ipc-open "The exporter, " "had exited"
    shim "${ERRORS[@]}" start export_event=handle
    # The driver may still open an event then.
    opener CUDAFIX_INJECT=cuIpcOpenEventHandle:error=1 -- open_event=handle
    verdict_says ipc-open "had exited"
}

@test "the exporter has freed the memory" {
    exporter_that_stays export=handle free
    opener -- open_memory=handle
    verdict_says ipc-open "had freed the memory $(at free)" '!had exited'
}

@test "the exporter has ended the context that had the memory" {
    exporter_that_stays export=handle release
    opener -- open_memory=handle
    verdict_says ipc-open "had freed the memory $(at release)"
}

@test "a handle that is open in another context, until it is closed there" {
    exporter_that_stays export=handle
    opener -- open_memory=handle close_memory new_context open_memory=handle
    exited 0
    opener -- open_memory=handle new_context open_memory=handle
    verdict_says ipc-open "open already, in another context"
}

@test "another host, or a GPU that is not visible here, in traces that are edited to say so" {
    shim "${ERRORS[@]}" start export=handle
    opener -- open_memory=handle
    edit_exporter 's/"pci":"[^"]*"/"pci":"ffff:00:00.0"/g'
    sed -i '$s/"read_at_us":1/"read_at_us":2/' "$(grep -l cuIpcGetMemHandle "$CUDAFIX_DIR"/*.jsonl)"
    verdict_says ipc-open "not visible to this process"
    edit_exporter 's/"host":"/&other-/'
    verdict_says ipc-open "on another host"
}

@test "with an injected refusal: an exporter that is well is not blamed, and an unreachable GPU is named" {
    exporter_that_stays export=handle
    opener CUDAFIX_INJECT=cuIpcOpenMemHandle:error=400 -- open_memory=handle
    verdict_says ipc-open "shows nothing wrong"
    shim CUDAFIX_INJECT=cuIpcOpenMemHandle:error=217 "${ERRORS[@]}" start open_memory=handle
    verdict_says ipc-open "another GPU, which GPU 0 cannot reach"
}
