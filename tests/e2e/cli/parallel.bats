# Several threads read a job's traces, and the result is that of one.

load ../../support/helpers
load ../../support/kernels
load ../../support/jobs

# More files than two batches, of every kind that is read ahead and every kind that is not.
mixed_job() {
    local number traces
    export WORLD_SIZE=42 CUDAFIX_WAIT=0 CUDAFIX_RING=256K
    for number in {0..39}; do
        case $((number % 5)) in
        0) rank "$number" "$STEPS" start attribute=115 launches=$((number * 50 + 1)) alloc=900G exit=1 ;;
        1) rank "$number" SIM_PROFILE=no-pools "$STEPS" start attribute=115 calls=3000 alloc=0 ;;
        2) rank "$number" "$STEPS" start launches=2000 alloc=0 raise=9 ;;
        *) rank "$number" "$STEPS" start kernels reading launches=1000 sync ;;
        esac
    done
    rank 40 CUDAFIX_PINPOINT=on "${KERNELS[@]}" plain
    rank 41 CUDAFIX_PINPOINT=on "$PROGRAMS/launches" plain
    rank 42 CUDAFIX_RING=8M "$STEPS" start raise=9
    mapfile -t traces < <(grep -lE '"rank":[0-9]*[349][,}]' traces/*.jsonl)
    gzip "${traces[@]:0:4}" "$(find traces -name '*.ring' -size -8M | head -n 1)"
    truncate -s -40 "${traces[0]}.gz"
    sed -i '$d' "${traces[4]}"
    sed -i '5s/}$//' "${traces[5]}"
    sed -i 1d "${traces[6]}"
    cat "${traces[7]}" >>"${traces[8]}"
    iconv -f UTF-8 -t UTF-16 "${traces[9]}" >wide && mv wide "${traces[9]}"
    tar -czf one.tgz "${traces[10]}"
    "$PYTHON" -m zipfile -c two.zip "${traces[7]}" "${traces[11]}"
    cp "${traces[11]}" piped
    rm "${traces[7]}" "${traces[10]}" "${traces[11]}"
}

# outputs [WRAPPER...]: all that the verbs which read a job print, write and exit with, less the
# time at which a ring was read.
outputs() {
    local arguments
    {
        for arguments in "report --format "{text,json,markdown,html} "report --check --bundle bundle" \
            "report --rank 5"; do
            # shellcheck disable=SC2086 # several arguments
            "$@" "$CUDAFIX" $arguments one.tgz traces - two.zip <piped 2>&1 || echo "status $?"
        done
        cat bundle
        "$@" "$CUDAFIX" list traces 2>&1 || echo "status $?"
    } | sed -E 's/"read_at_us": ?[0-9]+//'
}

@test "threads give the report, the warnings and the status that one processor does" {
    mixed_job
    outputs taskset --cpu-list "$(grep -oP '^Cpus_allowed_list:\s*\K\d+' /proc/self/status)" >expected
    for text in "the trace is cut short;" "not JSON:" "cannot unpack it:" "status 1" "status 3"; do
        grep -qF "$text" expected
    done
    run ! grep -e Sanitizer -e "runtime error" expected
    outputs | diff expected -
    # No thread can have a stack of this size. A sanitizer cannot start with it.
    [[ -n $SANITIZERS ]] || (ulimit -s $((1 << 40)) && outputs) | diff expected -
}
