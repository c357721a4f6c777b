# Repeated getters take no room, and every call is still counted.

load ../../support/helpers
load ../../support/kernels

@test "the default ring holds the newest 30,000 launches, with ten getters for each" {
    shim "${KERNELS[@]}" train 45000
    traced 'len(named("cuLaunchKernel")) >= 30000' 'summary["functions"]["cuCtxGetDevice"]["calls"] == 225000' \
        'summary["folded"] > 300000' 'summary["dropped"] > summary["folded"]'
    bare "$CUDAFIX" show --summary
    [[ $output =~ \ 45000\ +innocent_fill\(unsigned\ int\*,\ unsigned\ long,\ unsigned\ long\) ]] || fail "no count"
}

@test "questions about a kernel that are asked in turn are folded too" {
    # In one run of eleven, two of the four questions share a slot by their hash, and are not folded.
    for _ in {1..8}; do
        shim "${KERNELS[@]}" ask_about_kernel 20000
        if traced 'summary.get("folded", 0) > 70000' 2>/dev/null; then break; fi
    done
    traced 'summary["dropped"] == summary["folded"] > 70000' '"t_ns" not in named("cuKernelGetAttribute")[0]' \
        'sum(1 + call.get("repeats", 0) for call in named("cuKernelGetFunction")) == 20000' \
        '"stack" in named("cuKernelGetFunction")[-1]'
}

@test "a short run has a line for every call" {
    shim "$STEPS" init getters=2000
    traced 'len(named("cuCtxGetCurrent")) == 2000' 'summary["dropped"] == 0' '"folded" not in summary'
}

@test "a long one has them all in its counts, also when the calls come the long way" {
    for inject in "" cuCtxGetCurrent:error=1:when=1; do
        shim CUDAFIX_INJECT=$inject "$STEPS" init getters=100000
        traced 'len(named("cuCtxGetCurrent")) < 10000' 'summary["dropped"] == summary["folded"]' \
            'sum(1 + call.get("repeats", 0) for call in named("cuCtxGetCurrent")) == 100000'
    done
}

@test "another answer gets a line of its own, and so does a failure" {
    shim "$STEPS" init getters=20000 create getters=5 destroy getters=3
    traced '[(c["args"]["pctx"] == "0x0", c["repeats"]) for c in named("cuCtxGetCurrent")[-2:]] == [(False, 4), (True, 2)]'
    shim CUDAFIX_INJECT=cuCtxGetCurrent:error=999:when=19000 "$STEPS" init getters=20000
    traced '[c["nth"] for c in named("cuCtxGetCurrent") if c["result"] != "CUDA_SUCCESS"] == [19000]'
}

@test "a repeated getter in which the process dies is in flight" {
    bare ASAN_OPTIONS=handle_segv=0 "$CUDAFIX" run "$STEPS" init getters=20000 crash-in-getter
    said "crashed or was killed, inside cuCtxGetCurrent."
    traced '"in_flight" in calls[-1]' 'summary["dropped"] == summary["folded"]'
}
