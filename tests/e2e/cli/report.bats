# cudafix report, its bundle, and cudafix export.

load ../../support/helpers

# rank NUMBER STEPS...: one more process of a job.
rank() {
    env LD_PRELOAD="$SHIM" RANK="$1" CUDAFIX_RUN=job "$STEPS" "${@:2}" &>/dev/null || true
}

# reported TEXT...: the report has each, however it is wrapped.
reported() {
    local text flat
    flat=$(tr -s ' \n' ' ' <<<"$output")
    for text; do [[ $flat == *"$text"* ]] || fail "did not report: $text"; done
}

@test "the verdict comes first, and the rest fits one screen" {
    shim "$STEPS" init gl kernels alloc=1G reading launches=50000 alloc=900G raise=6
    run -0 "$CUDAFIX" report
    [[ ${lines[0]} == "Verdict    steps (pid "*") crashed or was killed." ]]
    reported "[device-memory] cuMemAlloc failed" "Repaired [gl-context]" "Simulated GPU, 80 GiB" \
        "1 GiB at its peak" "(kernel: fill)" CUDA_ERROR_OUT_OF_MEMORY
    ((${#lines[@]} <= 24))
}

@test "a shortage that the program recovered from is never the verdict" {
    shim "$STEPS" start alloc=900G alloc=1M exit=1
    run "$CUDAFIX" report
    reported "No finding explains that" "[device-memory], recovered from"
    run "$CUDAFIX" report --format json
    holds 'it["verdict"]["kind"] == "unexplained"' 'it["verdict"]["finding"] is None'
}

@test "a death with no failing call shows low readings and refused capabilities" {
    shim SIM_PROFILE=no-pools CUDAFIX_RING=64K "$STEPS" start attribute=115 alloc=79G reading free \
        calls=100000 raise=6
    run "$CUDAFIX" report
    reported "No driver call returned an error" "only 504 MiB of 80 GiB was free" "lacks memory pools"
    shim "$STEPS" init async=1M start attribute=115 reading exit=3
    run "$CUDAFIX" report
    reported "exited with status 3. Its only errors from the driver are ones that healthy programs get. The cause may lie outside"
}

@test "healthy, repaired, running and cut short are told apart" {
    kind_is() { run --separate-stderr "$CUDAFIX" report --format json "${@:2}" && holds "it['verdict']['kind'] == '$1'"; }
    shim "$STEPS" start && kind_is healthy
    head -n -1 traces/* >short && kind_is unfinished short
    shim "$STEPS" init gl && kind_is repaired
    shim "$STEPS" start future-ptx && kind_is survived
    in_background LD_PRELOAD="$SHIM" "$STEPS" init touch=ready await=x
    kind_is unfinished
}

@test "a job's equal findings are grouped, and the rank that failed first is named" {
    rank 0 init gl raise=15
    rank 2 init gl kernels fault sync exit=1
    rank 1 init gl kernels fault sync exit=1
    run "$CUDAFIX" report traces
    reported "(rank 2, pid" "Of 3 processes, 3 had trouble; this one failed first." \
        "[kernel-fault], 2 times in 2 processes, ranks 2 1" "[gl-context], 3 times in 3 processes"
    sed -i '/"rank":1/s/"host":"[^"]*"/"host":"other"/' traces/*.jsonl
    run "$CUDAFIX" report traces
    reported "approximately"
}

@test "a cause in a process that exited with 0 does not hide the process that failed" {
    rank 1 start future-ptx
    rank 0 start exit=3
    run "$CUDAFIX" report traces
    reported "Verdict steps (rank 0, pid" "exited with status 3." "(rank 1, pid" "may be unrelated" \
        "[no-kernel-image]"
    [[ $output != *"failed first"* ]]
}

@test "Markdown and the bundle leave out users, hosts and other people's processes" {
    mkdir -p scratch/alice/lib
    cp "$BUILD"/tests/sim/lib* scratch/alice/lib
    cp "$STEPS" bobs_secret
    in_background ./bobs_secret start alloc=40G touch=ready await=x
    shim LD_LIBRARY_PATH="$PWD/scratch/alice/lib" DISPLAY=desk.example:10 SLURM_JOB_ID=carol-7 CUDAFIX_WAIT=0 \
        "$STEPS" start "mark=carol on $(uname -n)" alloc=50G exit=1
    # The number alone may be a duration, or a size.
    local private=(-P "\b(alice|bobs_secret|carol|desk|\Q$(uname -n)\E|(?i:pids?|process)\W+\K${background[0]})\b")
    [[ $(grep -o "${private[@]}" traces/* | sort -u | wc -l) == 6 ]] || fail "$(grep -o "${private[@]}" traces/*)"
    USER=carol "$CUDAFIX" report --format markdown --bundle bundle.jsonl >report.md
    run ! grep "${private[@]}" report.md bundle.jsonl
    grep -q "pid [0-9]* on host1" report.md
    "$PYTHON" "$TESTS/support/check_trace.py" bundle.jsonl '"device-memory" in findings' 'len(calls) > 9'
}

@test "a private path is left out however it is set off or spelled" {
    # shellcheck disable=SC2016,SC2088 # as a program might write them
    local labels=('a[/home/secret/x]' 'a->/data/secret' '`/data/secret`' $'a\t/data/secret' '~secret/x'
        /data/secret.solution.csv /data/secret.so.csv 'C:\Users\secret\t.py' '\\files\secret\t.py'
        '/home/a/My secret/x' /usr/../home/secret '[/home/secret/libkept.so.1]' '[/usr/lib/c++/kept]' 'read/write')
    shim "$STEPS" start "${labels[@]/#/mark=}" alloc=1000G exit=1
    [[ $(grep -c secret traces/*) -ge 12 ]]
    "$CUDAFIX" report --format html --bundle bundle.jsonl >report.html
    run ! grep secret report.html bundle.jsonl
    for kept in '[.../libkept.so.1]' '[/usr/lib/c++/kept]' read/write; do grep -qF "$kept" bundle.jsonl; done
}

@test "a job's bundle has the first failure whole, and the other processes without calls" {
    rank 0 init calls=50
    rank 1 start fault sync exit=1
    "$CUDAFIX" report --bundle bundle.jsonl >whole
    bare "$CUDAFIX" show bundle.jsonl
    said_nothing
    printed "# 51 calls, 51 dropped; exit 0" "CUDA_ERROR_ILLEGAL_ADDRESS"
    "$CUDAFIX" report bundle.jsonl | grep -q "rank 1, pid"
}

@test "text from a trace stays text, in a terminal and in Markdown" {
    shim "$STEPS" start fault sync exit=1
    # shellcheck disable=SC2016 # a fence
    sed 's/"steps"/"\\u001b[2J"/; s/"message":"/&\\n```\\n# <img src=x> @all /' traces/* >hostile
    for format in text markdown json; do
        "$CUDAFIX" report --format "$format" hostile >"as-$format"
        run ! grep -P '[\x00-\x1f]' "as-$format"
    done
    grep -q '^    .*<img' as-markdown
    run ! grep -vxE '|    .*|### cudafix report|\*\*[A-Za-z]+\*\*' as-markdown
}

@test "a pasted or reformatted trace gives the same report" {
    shim "$STEPS" start attribute=115 reading alloc=0 exit=1
    "$CUDAFIX" report - <traces/*.jsonl >expected
    { printf '\xef\xbb\xbf'; sed 's/$/\r\n/' traces/*; } | "$CUDAFIX" report - | diff - expected
    "$PYTHON" -m json.tool --json-lines --no-indent traces/* | "$CUDAFIX" report - | diff - expected
}

@test "a bad file is named and the others are still reported, and no trace is overwritten" {
    shim "$STEPS" start
    echo hello >traces/bad.jsonl
    bare "$CUDAFIX" report traces
    exited 1
    printed Verdict
    said "bad.jsonl:1: not a cudafix trace"
    run -2 "$CUDAFIX" report --format yaml
    run -2 "$CUDAFIX" report traces --bundle traces/steps*
    run -2 "$CUDAFIX" export traces -o traces/steps*
    echo kept >earlier
    run -1 "$CUDAFIX" export traces/bad.jsonl -o earlier
    [[ $(<earlier) == kept ]]
    run -1 "$CUDAFIX" export traces/steps* -o missing/folder
    run -2 "$CUDAFIX" export
}

@test "progress shows on a terminal only" {
    rank 0 init
    rank 1 init
    [[ $(on_terminal "$CUDAFIX" report traces) == *"reading 2 of 2"* ]]
    bare "$CUDAFIX" report traces
    said_nothing
}

@test "export has tracks for processes and threads, a memory counter, findings and marks" {
    rank 3 init gl kernels alloc=4M async=1M free-async mark=here threads-in-turn=1
    cp traces/*.jsonl same-pid.jsonl
    "$CUDAFIX" export traces same-pid.jsonl -o out.json
    output=$(<out.json)
    holds '(of := lambda phase: [e for e in it["traceEvents"] if e["ph"] == phase])' \
        'len({e["pid"] for e in of("X")}) == 2' 'len({e["tid"] for e in of("X")}) == 2' \
        'of("M")[0]["args"]["name"].startswith("rank 3: steps on ")' \
        '[e["args"]["bytes"] >> 20 for e in of("C")] == [4, 5, 4] * 2' \
        '[e["name"] for e in of("i")] == ["gl-context", "here"] * 2' \
        '"fill" in {e["name"] for e in of("X")}' \
        'all(abs(e["dur"] * 1000 - e["args"]["dur_ns"]) < 1 for e in of("X"))'
}

@test "the memory counter is the ledger's, also after the ring has wrapped, and old traces keep theirs" {
    shim CUDAFIX_RING=64K "$STEPS" start calls=500 alloc=1G calls=100000 managed=2M physical=4M release-handle
    traced 'not named("cuMemAlloc_v2")'
    output=$("$CUDAFIX" export traces -o -)
    holds '(counter := lambda name: [e["args"]["bytes"] >> 20 for e in it["traceEvents"] if e["name"] == name])' \
        'counter("device memory") == [1026, 1030, 1026]' 'counter("device memory, whole run") == [1024, 1028, 1024]'
    output=$("$CUDAFIX" export "$TESTS/fixtures/format-1.jsonl" -o -)
    holds '[e["args"]["bytes"] >> 20 for e in it["traceEvents"] if e["ph"] == "C"] == [1, 0, 1, 2]'
}
