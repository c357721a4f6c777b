# For the tests that run programs/errors.py.
# shellcheck disable=SC2034,SC2154 # used by the bats files; set by helpers.bash

ERRORS=(env ASAN_OPTIONS=detect_leaks=0 "$PYTHON" -S -W ignore::DeprecationWarning "$TESTS/e2e/programs/errors.py")

# at NAME: "at errors.py:LINE in", for the line that ends with that comment.
at() {
    echo "at errors.py:$(grep -nE "# $1\$" "$TESTS/e2e/programs/errors.py" | cut -d: -f1) in"
}

# verdict_says ID TEXT...: its cause is ID, or with "none" there is no cause. A TEXT that starts
# with ! must not be in it.
verdict_says() {
    local text
    "$CUDAFIX" report --format json "$CUDAFIX_DIR" >report.json
    output=$("$PYTHON" -S -c 'import json; it = json.load(open("report.json"))["verdict"]
print(it["kind"], (it.get("finding") or {"id": "none"})["id"], *it["text"])')
    [[ $output == "explained $1 "* || $output == "unexplained $1 "* ]] || fail "the cause is not $1" || return
    for text in "${@:2}"; do
        if [[ $text == !* ]]; then
            [[ $output != *"${text#!}"* ]] || fail "in the verdict: ${text#!}" || return
        else
            [[ $output == *"$text"* ]] || fail "not in the verdict: $text" || return
        fi
    done
}

# with_nodes "NAME..." COMMAND...: as shim, in a /dev that has only those. With SLEPT, the machine
# has been suspended for so many seconds.
with_nodes() {
    local clocks=()
    [[ -z ${SLEPT-} ]] || clocks=(-fT --boottime "$SLEPT")
    unshare -rm "${clocks[@]}" true || skip "this user cannot make such a namespace"
    rm -rf traces
    # shellcheck disable=SC2016 # for the inner shell
    bare unshare -rm "${clocks[@]}" sh -c 'mount -t tmpfs none /dev && for node in null $1; do
        mkdir -p "$(dirname "/dev/$node")" && touch "/dev/$node"; done && shift && exec "$@"' \
        - "$1" env LD_PRELOAD="$SHIM" "${@:2}"
}
