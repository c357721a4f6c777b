# A program's own mistakes, and the verdict on each. These run on either driver.

load ../../support/helpers
load ../../support/errors

@test "device-ordinal: what was asked for, how many there are, and what limits them" {
    shim CUDA_VISIBLE_DEVICES=0 "${ERRORS[@]}" init device=3
    said_nothing
    verdict_says device-ordinal "asked for GPU 3, and 1 GPU is visible" 'CUDA_VISIBLE_DEVICES is "0"' "$(at device)"
    shim env -u CUDA_VISIBLE_DEVICES NVIDIA_VISIBLE_DEVICES=2 "${ERRORS[@]}" init retain=70
    verdict_says device-ordinal "GPU 70" 'NVIDIA_VISIBLE_DEVICES="2"'
    shim "${ERRORS[@]}" init device=-1
    verdict_says device-ordinal "GPU -1"
}

@test "launch-limit: each limit that a launch can pass" {
    local shape text
    while read -r shape text; do
        shim "${ERRORS[@]}" start "launch=$shape"
        said_nothing
        verdict_says launch-limit "$text" "$(at launch)" "The kernel is fill."
    done <<'CASES'
1,1,1,2048,1,1,0 2048 threads along the block's x, and this GPU allows 1024
1,1,1,64,32,1,0 2048 threads in a block, and this GPU allows 1024
1,1,1,1,1,65,0 65 threads along the block's z, and this GPU allows 64
1,70000,1,1,1,1,0 70000 blocks along the grid's y, and this GPU allows 65535
-1,1,1,1,1,1,0 4294967295 blocks along the grid's x
0,1,1,1,1,1,0 the launch is empty
1,1,1,1,1,1,60000 60000 bytes of dynamic shared memory, and this kernel allows 49152
1,1,1,1,1,1,900000 900000 bytes of shared memory for a block, and this GPU allows
CASES
    shim "${ERRORS[@]}" start shared=900000
    verdict_says launch-limit "900000 bytes of shared memory"
}

@test "a failure that little work followed stays a possibility, as the program may not have looked" {
    shim "${ERRORS[@]}" start '?launch=1,1,1,2048,1,1,0' copy fail
    verdict_says none "may still be the cause" "2048 threads" "!outside the driver"
    shim "${ERRORS[@]}" start begin '?alloc' '?end' copy fail
    verdict_says none "ruined by cuMemAlloc $(at alloc)"
    shim "${ERRORS[@]}" start '?launch=1,1,1,2048,1,1,0' work fail
    verdict_says none "went on after that" "!2048 threads"
}

@test "graph-capture: the call that ruined it and its line, not the one that reported it" {
    shim "${ERRORS[@]}" start begin '?alloc' '?launch' end
    printed "alloc 900" "end 901"
    said_nothing
    verdict_says graph-capture "ruined by cuMemAlloc $(at alloc)" "!$(at end)"
    shim "${ERRORS[@]}" start begin 'elsewhere=?alloc' end
    verdict_says graph-capture "ruined by cuMemAlloc" "in another thread" thread_local
    shim "${ERRORS[@]}" start begin 'elsewhere=?alloc' fail
    verdict_says graph-capture "another thread is capturing" thread_local
    shim "${ERRORS[@]}" start begin=2 '?wait' swap begin=2 swap end
    verdict_says graph-capture "ruined by cuStreamSynchronize"
    shim "${ERRORS[@]}" start begin=2 swap begin=2 '?join' swap '?wait' end
    verdict_says graph-capture "ruined by cuStreamSynchronize"
    shim "${ERRORS[@]}" start begin wait
    verdict_says graph-capture "cuStreamSynchronize failed" "$(at wait)"
}

@test "an earlier capture's ruin is not blamed for a later one's" {
    shim "${ERRORS[@]}" start begin '?alloc' '?end' begin '?wait' end
    verdict_says graph-capture "ruined by cuStreamSynchronize $(at wait)" '!cuMemAlloc'
}

@test "bad-image: what is no image, and PTX that does not compile" {
    shim "${ERRORS[@]}" start load=zeros
    said_once "is not a valid image"
    verdict_says bad-image corrupt "$(at load)"
    shim "${ERRORS[@]}" start load=page
    verdict_says bad-image "starts as no cubin, fatbin or PTX does"
    shim "${ERRORS[@]}" start load=typo
    verdict_says bad-image "could not compile the PTX" "PTX 7.0 for sm_70" "This GPU is sm_"
    shim "${ERRORS[@]}" start load=newer_ptx
    verdict_says no-kernel-image "PTX 99.0 for sm_70" "newer than this driver"
}

@test "driver-error: any other failure that the program ends on" {
    shim "${ERRORS[@]}" start alloc=0
    said_nothing
    verdict_says driver-error "refused one of its arguments" "Known causes" "$(at alloc)" "!outside the driver"
    shim "${ERRORS[@]}" init alloc
    verdict_says driver-error "no current context"
}

@test "an argument that is seen to be wrong is named" {
    shim "${ERRORS[@]}" start copy=67108864
    verdict_says bad-range "copies 67108864 bytes" "has only 4096" "$(at copy)"
    shim "${ERRORS[@]}" start create_odd
    verdict_says granularity "6912 bytes" 2097152
    shim "${ERRORS[@]}" start kernel=absent
    verdict_says name-not-found "no kernel called absent" 'extern "C"'
}

@test "context-ended names the call that ended it" {
    shim "${ERRORS[@]}" start release alloc
    verdict_says context-ended "ended by cuDevicePrimaryCtxRelease $(at release)" "$(at alloc)"
}

@test "the verdict starts from the failure, not from the tidying up after it" {
    shim "${ERRORS[@]}" start free '?alloc=0' free
    verdict_says driver-error "cuMemAlloc failed"
    shim "${ERRORS[@]}" start free free
    verdict_says driver-error "cuMemFree failed"
}

@test "a failure that the program got past is not blamed" {
    shim "${ERRORS[@]}" start '?alloc=0' work fail
    verdict_says none "went on after that"
    shim "${ERRORS[@]}" start '?load=newer_ptx' work fail
    verdict_says none '!Upgrade the driver'
    shim "${ERRORS[@]}" start '?load=newer_ptx' work=2 fail
    verdict_says no-kernel-image
    shim "${ERRORS[@]}" start '?load=newer_ptx' work=2 alloc=0
    verdict_says driver-error
}

@test "a failure without evidence does not hide the finding that it follows from" {
    shim "${ERRORS[@]}" start '?load=newer_ptx' alloc=0
    verdict_says no-kernel-image "may follow from it: cuMemAlloc_v2" "$(at alloc)"
    shim CUDA_VISIBLE_DEVICES= "${ERRORS[@]}" '?init' count
    verdict_says no-device
}

@test "an answer to a question is never a cause, and never denied" {
    shim "${ERRORS[@]}" init which
    verdict_says none "Its last driver call, cuCtxGetDevice, returned" "!outside the driver" "!No driver call"
    shim "${ERRORS[@]}" start '?pointer' free fail
    verdict_says none "cuPointerGetAttribute, returned"
    shim "${ERRORS[@]}" start '?pointer' work fail
    verdict_says none "ones that healthy programs get" "outside the driver"
}

@test "no false alarm: hidden GPUs, a forked child that only tidies up, and a program's probes" {
    for list in "" -1; do
        shim CUDA_VISIBLE_DEVICES=$list "${ERRORS[@]}" '?init' '?count'
        said_nothing
        shim CUDA_VISIBLE_DEVICES=$list "${ERRORS[@]}" init
        verdict_says no-device "hides every GPU"
    done
    shim "${ERRORS[@]}" start fork '?free' '?which'
    said_nothing
    shim "${ERRORS[@]}" start '?create' '?multicast' '?device=99' '?pointer' '?launch=0,1,1,1,1,1,0' work
    said_nothing
}

@test "a forked child that dies of a free is told why" {
    shim "${ERRORS[@]}" start fork free
    verdict_says fork-after-init "!may be unrelated"
}

@test "run says so too when the child's first call was only a question, and its parent ends well" {
    bare "$CUDAFIX" run "${ERRORS[@]}" start fork=ignored which
    exited 0
    said "verdict: " "[fork-after-init]"
    bare "$CUDAFIX" run "${ERRORS[@]}" start fork=ignored '?which'
    said_nothing
}

@test "a quick getter that failed (injected) is given no age, and replays as passing" {
    shim CUDAFIX_INJECT=cuKernelGetAttribute:error=1 "${ERRORS[@]}" start '?registers' work fail
    verdict_says none "cuKernelGetAttribute" "!before the last call"
    shim CUDAFIX_INJECT=cuKernelGetAttribute:error=1:when=2 "${ERRORS[@]}" start registers '?registers' work fail
    bare "$CUDAFIX" run --replay traces true
    [[ $stderr == *cuKernelGetAttribute:error=1:when=2* && $stderr != *when=2+* ]] || fail "not once"
}

@test "finding a kernel's function is no mere question, when it fails (injected)" {
    shim CUDAFIX_INJECT=cuKernelGetFunction:error=3 "${ERRORS[@]}" start fork function
    said "was forked after"
    bare LD_PRELOAD="$SHIM" CUDAFIX_DIR="$PWD/good" "${ERRORS[@]}" start function copy
    shim CUDAFIX_INJECT=cuKernelGetFunction:error=201 "${ERRORS[@]}" start function copy
    bare "$CUDAFIX" diff good traces
    [[ $output == *"cuKernelGetFunction("*"CUDA_ERROR_INVALID_CONTEXT"* ]] || fail "not named"
}
