# What the bats files share. tests/run.sh has set BUILD, PYTHON and the driver.
# A test with the tag "host" runs this machine's own programs, and one with "limits" needs ulimit -v.
# shellcheck disable=SC2034,SC2154 # used by the bats files; set by bats' run

bats_require_minimum_version 1.8.0

SHIM=$BUILD/libcudafix.so
CUDAFIX=$BUILD/cudafix
PROGRAMS=$BUILD/tests/e2e/programs
PLUGINS=$BUILD/tests/e2e/plugins
STEPS=$PROGRAMS/steps
TESTS=$(dirname "$(dirname "${BASH_SOURCE[0]}")")

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    export CUDAFIX_DIR=$BATS_TEST_TMPDIR/traces SIM_CARD=$BATS_TEST_TMPDIR/card
    background=()
}

teardown() {
    ((${#background[@]} == 0)) || kill -KILL "${background[@]}" 2>/dev/null || true
}

# bare|shim [VARIABLE=VALUE...] COMMAND...: sets status, output and stderr. The shim's run starts
# with no traces. On the simulated driver, it fails the test with a segmentation fault.
bare() {
    run --separate-stderr env "$@"
}

shim() {
    rm -rf "$BATS_TEST_TMPDIR/traces"
    bare LD_PRELOAD="$SHIM" "$@"
    [[ $DRIVER != simulated || $status != 139 ]] || fail "crashed"
}

# guest CASE [ARGUMENT]: under the shim, where a hang is status 137.
guest() {
    rm -rf "$BATS_TEST_TMPDIR/traces"
    bare timeout -s KILL 30 env LD_PRELOAD="$SHIM" "$PROGRAMS/guest" "$@"
}

# in_background [VARIABLE=VALUE...] STEPS...: returns once those steps have touched "ready".
in_background() {
    rm -f ready
    env "$@" >background.out 2>background.err 3>&- &
    background+=($!)
    "$STEPS" await=ready >/dev/null
    [[ -e ready ]]
}

needs_gl() {
    [[ -n ${DISPLAY-} ]] || skip "Xvfb, Mesa or the GL headers are not installed"
}

needs_module() {
    "$PYTHON" -c 'import importlib.util, sys; exit(not importlib.util.find_spec(sys.argv[1]))' "$1" ||
        skip "$1 is not installed"
}

fail() {
    printf '%s\n' "$1" "status: ${status-}" "output: ${output-}" "stderr: ${stderr-}" >&2
    return 1
}

# printed TEXT...: the output has each, with its lines joined by spaces.
printed() {
    local text
    for text; do [[ " ${output//$'\n'/ } " == *" $text "* ]] || fail "did not print: $text"; done
}

said() {
    local text
    for text; do [[ $stderr == *"$text"* ]] || fail "did not say: $text"; done
}

said_nothing() {
    [[ -z $stderr ]] || fail "should have said nothing"
}

said_once() {
    [[ $(grep -cF -- "$1" <<<"$stderr") == 1 ]] || fail "did not say once: $1"
}

exited() {
    ((status == $1)) || fail "should have exited with $1"
}

failed() {
    ((status != 0)) || fail "should have failed"
}

# file_count PATTERN COUNT: of the trace folder.
file_count() {
    [[ $(find "$CUDAFIX_DIR" -name "$1" 2>/dev/null | wc -l) == "$2" ]] ||
        fail "should have left $2 of $1: $(ls "$CUDAFIX_DIR")"
}

# traced CONDITION...: there is one trace, it is valid, and each condition holds.
traced() {
    file_count '*.jsonl' 1
    "$PYTHON" -S "$TESTS/support/check_trace.py" "$CUDAFIX_DIR"/*.jsonl "$@"
}

# found ID...: the trace has exactly these findings.
found() {
    traced "list(findings) == '$*'.split()"
}

# on_terminal COMMAND...: prints what it wrote to a terminal.
on_terminal() {
    "$PYTHON" -S -c 'import pty, sys; pty.spawn(sys.argv[1:])' "$@" </dev/null
}

# holds CONDITION...: the output is JSON, called it, for which each Python expression is true.
holds() {
    "$PYTHON" -S -c '
import json, sys
names = {"it": json.load(sys.stdin)}
for condition in sys.argv[1:]:
    assert eval(condition, names), condition' "$@" <<<"$output" || fail "in this JSON"
}
