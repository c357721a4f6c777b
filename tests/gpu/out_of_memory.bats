# Who holds a real card, and why, with real frameworks.

load ../support/helpers
load ../support/kernels
load ../support/memory

SCRIPT=$BATS_TEST_DIRNAME/programs/out_of_memory.py
ALONE='evidence["unaccounted"] < 1 << 30 and "held_by_others" not in evidence'

# within_2_percent EXPRESSION BYTES
within_2_percent() {
    reported_json "abs($1 / $2 - 1) < 0.02"
}

# names_leak CASE LINE LIBRARY
names_leak() {
    shim "$PYTHON" "$SCRIPT" "$1"
    failed
    local leaked=${lines[0]}
    reason_is leak "grew steadily from $(line_of "$2" "$SCRIPT") in <lambda> ($3)"
    within_2_percent 'evidence["holders"][0]["bytes"]' "$leaked"
    reported_json "$ALONE"
}

@test "memory from a pool on the host is not the card's" {
    shim "${MEMORY[@]}" host_pool
    exited 0
    traced 'summary["peak_bytes"] == 2 << 20'
}

@test "a graph's own allocation is named as the driver's" {
    shim "${MEMORY[@]}" graph_allocates
    reason_is driver-held
}

@test "a leak in a PyTorch loop is named by its line" {
    needs_module torch
    names_leak torch_leak "torch leak" PyTorch
    within_2_percent 'evidence["holders"][1]["bytes"]' $((2 << 30))
    report_has "$(line_of weights "$SCRIPT") in torch_leak() (PyTorch)"
}

@test "a leak in a CuPy loop is named by its line" {
    needs_module cupy
    names_leak cupy_leak "cupy leak" CuPy
}

@test "JAX's preallocation beside PyTorch" {
    needs_module jax
    needs_module torch
    unset "${!XLA_@}"
    shim "$PYTHON" "$SCRIPT" jax_beside_torch
    failed
    local taken=${lines[0]}
    reason_is preallocated "JAX took" XLA_PYTHON_CLIENT_PREALLOCATE=false
    within_2_percent 'evidence["libraries"][0]["bytes"]' "$taken"
    reported_json "$ALONE"
}

@test "a neighbour, with its context" {
    needs_module torch
    in_background "$STEPS" start alloc=40G touch=ready await=x
    shim CUDAFIX_WAIT=0 "$PYTHON" "$SCRIPT" torch_half
    failed
    reason_is neighbour "1 other process holds"
    within_2_percent 'evidence["held_by_others"]' $((40 << 30))
    reported_json 'evidence["unaccounted"] < 1 << 30'
}

@test "the driver's pool says what it keeps when nothing in it is live" {
    shim CUDAFIX_FIXES=-pool-reclaim "$STEPS" start async=20G free-async fill-card=1G alloc=10G exit=1
    within_2_percent 'evidence["pool_idle"]' $((20 << 30))
}

@test "NVML names who had the card at the start" {
    in_background "$STEPS" start alloc=40G touch=ready await=x
    shim "$STEPS" start reading exit=1
    said_nothing
    within_2_percent 'process["low_start"]["evidence"]["held_by_others"]' $((40 << 30))
}
