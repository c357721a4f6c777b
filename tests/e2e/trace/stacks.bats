# Where each call came from. The tests with the tag "python" run on INTERPRETER, which make test-dist
# sets to each version in turn.

load ../../support/helpers

# python_case [VARIABLE=VALUE...] -- CASE [ARGUMENT]: with the allocator that overwrites what is freed.
python_case() {
    local variables=()
    while [[ $1 != -- ]]; do variables+=("$1") && shift; done
    rm -f expected.jsonl
    shim ASAN_OPTIONS=detect_leaks=0 "${variables[@]}" "${INTERPRETER:-$PYTHON}" -S -X dev \
        -W ignore::DeprecationWarning "$BATS_TEST_DIRNAME/python_stacks.py" "${@:2}"
    exited 0
}

# stacks_hold [CONDITION...]: each launch has the stack that Python gave for it, too.
stacks_hold() {
    "$PYTHON" -S "$BATS_TEST_DIRNAME/check_stacks.py" "$CUDAFIX_DIR" "$@"
}

agrees_with_python() {
    python_case -- "$1"
    said_nothing
    stacks_hold "${@:2}"
}

# places: what addr2line makes of the program's frames in the last cuCtxSynchronize, innermost first.
places() {
    stacks_hold "[print(hex(f['offset'])) for f in stacks('cuCtxSynchronize')[-1]
        if f.get('library', '').endswith('/callers')]" | addr2line -fps -e "$PROGRAMS/callers"
}

# bats test_tags=python
@test "methods, generators, comprehensions and destructors have the stacks that Python gives" {
    agrees_with_python shapes
    traced
}

# bats test_tags=python
@test "lines are right however far apart they are" {
    agrees_with_python lines
}

# bats test_tags=python
@test "coroutines have their stacks" {
    agrees_with_python coroutines
}

# bats test_tags=python
@test "a traced, profiled or monitored function has its stack" {
    agrees_with_python traced
}

# bats test_tags=python
@test "code at a freed code object's address has its own file, function and line" {
    agrees_with_python reuse 'checked == 400'
}

# bats test_tags=python
@test "names may be any text, and the home directory is ~" {
    export HOME=/home/someone
    agrees_with_python names '"~/a.py" in [f["file"] for f in frames.values()]'
}

# bats test_tags=python
@test "a deep stack keeps its innermost frames, and says that it was cut" {
    agrees_with_python deep '{"cut" in s[-1] for s in stacks("cuLaunchKernel")} == {False, True}'
}

# bats test_tags=python
@test "each of many threads has its own stack" {
    agrees_with_python threads 'checked == 600'
}

# bats test_tags=python
@test "a stack that comes again is stored once" {
    agrees_with_python repeats 'len({s[0]["id"] for s in stacks("cuLaunchKernel")}) == 1'
}

# bats test_tags=python
@test "when the room for stacks is used up, known ones go on and new ones are counted" {
    agrees_with_python full 'checked == 2' \
        'summary["stacks_dropped"] >= stacks("cuLaunchKernel").count([]) > 50'
}

# bats test_tags=python
@test "a getter that fails has a stack" {
    python_case -- failure
    stacks_hold 'stacks("cuDeviceGetCount")[0][0]["function"] == "case_failure"'
}

# bats test_tags=python
@test "a thread with no Python frames says so, above the latest call from Python" {
    local pinpoint
    for pinpoint in off on; do
        python_case CUDAFIX_PINPOINT=$pinpoint -- native_thread "$PLUGINS/synchronizing.so"
        stacks_hold '[s[0]["no_python"] for s in stacks("cuStreamSynchronize")] == [True] * 4' \
            'stacks("cuStreamSynchronize")[0][0]["library"].endswith("/synchronizing.so")' \
            '[s[1:] for s in stacks("cuStreamSynchronize")] == [s for s in stacks("cuLaunchKernel") for _ in "ab"]' \
            'stacks("cuCtxSynchronize")[-1][0]["function"] == "in_context"'
    done
}

# bats test_tags=python
@test "only a program that calls from other threads gets an atexit function" {
    python_case -- callbacks 0
    printed 0
    python_case -- callbacks 3
    printed 1
    python_case CUDAFIX_STACKS=off -- callbacks 3
    printed 0
}

# bats test_tags=python
@test "an atexit function has its stack, and nothing is read once finalization has begun" {
    agrees_with_python exit 'checked == 2' '["library" in f for f in stacks("cuLaunchKernel")[-1]] == [True]'
}

# bats test_tags=python
@test "daemon threads may launch through the exit" {
    # With that threshold, a thread's state is unmapped when it is freed.
    for _ in $(seq "${DAEMON_RUNS:-4}"); do
        python_case MALLOC_MMAP_THRESHOLD_=0 CUDAFIX_RING=256K -- daemons "$PLUGINS/launching.so"
        said_nothing
        # The launches after finalization may fill the ring, but an allocation's stack stays.
        stacks_hold '[f.get("function") for f in frames.values()].count("descend") == 101'
    done
}

# bats test_tags=python
@test "forked and spawned children have their own stacks" {
    python_case -- children
    stacks_hold 'len(traces) == 3' 'checked == 11'
}

@test "an interpreter that is not recognised gives only the calling library" {
    local version
    for version in 03{08,09,0a,0b,0c,0d,0e,0f}01f0 030e00b1 040c00f0; do
        shim FALSE_VERSION="$version" LD_PRELOAD="$SHIM $PLUGINS/false_python.so" "$PROGRAMS/callers" nested 1
        exited 0
        stacks_hold '[f["library"][-8:] for f in stacks("cuCtxSynchronize")[-1]] == ["/callers"]' \
            'not any("no_python" in f for f in frames.values())'
    done
}

@test "without Python a call has its caller, with the offset and build id that lead to its line" {
    shim "$PROGRAMS/callers" nested 3
    [[ $(places) == "synchronize at callers.c:$output"* && $(places | wc -l) == 1 ]] || fail "$(places)"
    build_id=$(readelf -n "$PROGRAMS/callers" | awk '/Build ID/ { print $3 }')
    stacks_hold "[f['build_id'] for f in stacks('cuCtxSynchronize')[-1]] == ['$build_id']"
}

@test "a forked child has its own frame for its parent's latest call site" {
    shim "$PROGRAMS/callers" fork
    rm "$CUDAFIX_DIR"/callers-*-"${lines[-1]}"-*
    [[ $(places) == "synchronize at callers.c:"* ]] || fail "$(places)"
}

@test "with stacks off a call has none" {
    shim CUDAFIX_STACKS=off "$PROGRAMS/callers" nested 3
    stacks_hold 'not frames' 'stacks("cuCtxSynchronize")[-1] == []'
}

@test "a library at a closed library's address has its own name" {
    cp "$PLUGINS/synchronizing.so" a.so && cp a.so b.so
    local pinpoint
    for pinpoint in off on; do
        shim CUDAFIX_PINPOINT=$pinpoint HOME="$(pwd -P)" "$PROGRAMS/callers" plugins ./a.so ./b.so
        [[ ${lines[0]} == "${lines[1]}" ]] || fail "the address was not used again"
        stacks_hold '[s[0]["library"] for s in stacks("cuCtxSynchronize")[-2:]] == ["~/a.so", "~/b.so"]' \
            'stacks("cuCtxSynchronize")[-1][0]["build_id"]'
    done
}

@test "with pinpoint a call has its native stack, without the shim's frames" {
    shim CUDAFIX_PINPOINT=on "$PROGRAMS/callers" nested 3
    [[ $(places | cut -d' ' -f1 | xargs) == "synchronize descend descend descend main"* ]] || fail "$(places)"
    stacks_hold 'not any("libcudafix" in f["library"] for f in frames.values())'
    shim CUDAFIX_PINPOINT=on "$PROGRAMS/callers" nested 500
    stacks_hold '["cut" in f for f in stacks("cuCtxSynchronize")[-1]] == [False] * 64 + [True]'
}

@test "unwinding works from a signal handler and on the smallest stack, and keeps errno" {
    shim CUDAFIX_PINPOINT=on "$PROGRAMS/callers" signal
    [[ $(places | cut -d' ' -f1 | xargs) == "synchronize handle_signal "* ]] || fail "$(places)"
    shim CUDAFIX_PINPOINT=on "$STEPS" start on-smallest-stack retain errno sync
    printed "errno 1" "sync 0"
    stacks_hold 'len(stacks("cuCtxSynchronize")[-1]) > 1'
}
