# Starts suites, some side by side, and counts their TAP. The caller has set scratch to a folder.
#
#   SUITES  a regular expression: only the suites whose titles match it run
#   MARKED  only the suites with this mark run
#   JOBS    how many may run at once
# shellcheck disable=SC2154

: "${JOBS:=$(($(nproc) + 1))}"
started=0
kept_for_later=()
: >"$scratch/counts"
: >"$scratch/skips"

# is_chosen TITLE
is_chosen() {
    [[ $1 =~ ${SUITES-} ]] && { [[ -z ${MARKED-} ]] || has_mark "$1" "$MARKED"; }
}

# skip_suite TITLE REASON
skip_suite() {
    ! is_chosen "$1" || echo "$1: $2" >>"$scratch/skips"
}

# run_suite NUMBER SECONDS TITLE COMMAND...: shows all that COMMAND printed if anything failed, and
# otherwise the figures that it gave as "# measured: ...".
run_suite() {
    local log=$scratch/$1.log start=$SECONDS status planned good bad skips
    timeout --verbose --kill-after 10 "$2" "${@:4}" >"$log" 2>&1 </dev/null &
    # shellcheck disable=SC2064 # this job
    trap "kill $!; exit" TERM
    wait $!
    status=$?
    sed -i '/# SKIP/s/^not ok /ok /' "$log" # cmocka's way of saying it
    planned=$(awk -F. '/^1\.\./ { sum += $3 } END { print sum }' "$log")
    good=$(grep -c '^ok ' "$log")
    bad=$(grep -c '^not ok ' "$log")
    skips=$(grep -i '^ok .*# skip' "$log" | cut -d' ' -f3- | tee -a "$scratch/skips" | wc -l)
    # A crash, a hang or a sanitizer's report fails no single test.
    if ((bad == 0)) && ! [[ $status == 0 && $planned == "$good" && $good != 0 ]]; then
        bad=1
        echo "# ended with status $status after: $(grep '^ok ' "$log" | tail -n 1 | grep . || echo no test)" >>"$log"
    fi
    {
        flock 3
        if ((bad == 0)); then grep '^# measured: ' "$log"; else grep -v '^ok ' "$log"; fi
        printf '%-6s %3d %4d s  %s\n' "$( ((bad == 0)) && echo ok || echo FAILED)" \
            $((good + bad)) $((SECONDS - start)) "$3"
        echo $((good - skips)) "$bad" >&3
    } 3>>"$scratch/counts"
}

# await_suites MOST: until no more than that many are running.
await_suites() {
    while (($(jobs -rp | wc -l) > $1)); do wait -n; done
}

start_suite() {
    started=$((started + 1))
    run_suite "$started" "$@" &
}

# [seconds=LIMIT] suite TITLE COMMAND...: one that must run alone does so at the end, in its turn.
suite() {
    is_chosen "$1" || return 0
    if must_run_alone "$1"; then
        kept_for_later+=("$(printf '%q ' "${seconds-1200}" "$@")")
    else
        await_suites $((JOBS - 1))
        start_suite "${seconds-1200}" "$@"
    fi
}

stop_suites() {
    jobs -rp | xargs -r kill
}

# Prints the totals. It fails if any test did, if none ran, or with CI set if any was skipped.
finish_suites() {
    local arguments passed failed finished
    for arguments in "${kept_for_later[@]}"; do
        await_suites 0
        eval "start_suite $arguments"
    done
    await_suites 0
    read -r passed failed finished < <(awk '{ p += $1; f += $2 } END { print p + 0, f + 0, NR }' "$scratch/counts")
    failed=$((failed + started - finished))
    sed 's/^/skipped: /' "$scratch/skips"
    [[ -z ${CI-} ]] || failed=$((failed + $(wc -l <"$scratch/skips")))
    ((started > 0)) || echo "no suite ran"
    echo "$passed passed, $failed failed, in $SECONDS s"
    ((started > 0 && failed == 0))
}
