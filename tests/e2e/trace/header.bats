# What the header says about the process and what is around it.

load ../../support/helpers

start_of() {
    sed 's/.*) //' "/proc/$1/stat" | cut -d' ' -f20
}

# in_cgroup LINES: with ./cgroups as /sys/fs/cgroup, and LINES as /proc/self/cgroup.
in_cgroup() {
    unshare -rm true || skip "this user cannot make a mount namespace"
    echo "$1" >cgroup
    rm -rf traces
    # shellcheck disable=SC2016 # the inner shell's
    bare unshare -rm sh -ec 'mount --bind cgroups /sys/fs/cgroup
        mount --bind cgroup /proc/$$/cgroup; exec env "$@"' - LD_PRELOAD="$SHIM" "$STEPS" init
}

@test "the ancestors come nearest first, whatever they are called" {
    cp "$BASH" 'a) R 1 (b'
    # shellcheck disable=SC2016 # the inner shell's
    './a) R 1 (b' -c 'sleep 0.05; env "$@"; echo "$$ $(sed "s/.*) //" /proc/$$/stat | cut -d" " -f20)" >parent' \
        - LD_PRELOAD="$SHIM" "$STEPS" init
    local pid start me=$BASHPID
    read -r pid start <parent
    traced "header['ancestors'][0] == {'pid': $pid, 'pid_start': $start}" \
        "header['ancestors'][1] == {'pid': $me, 'pid_start': $(start_of "$me")}" \
        "header['pid_start'] > $start"
}

@test "a forked child names its parent as that names itself" {
    shim "$STEPS" init sleep-ms=30 fork=5
    output=[$(head -qn1 traces/* | paste -sd,)]
    holds 'len(it) == 2' \
        '(both := sorted(it, key=lambda header: header["pid_start"]))' \
        'both[1]["ancestors"][0] == {key: both[0][key] for key in ("pid", "pid_start")}'
}

@test "no ancestors are taken from the /proc of another PID namespace" {
    unshare -rpf true || skip "this user cannot make a PID namespace"
    bare unshare -rpf env LD_PRELOAD="$SHIM" "$STEPS" init
    traced 'header["pid"] == 1' 'not {"ancestors", "pid_start"} & header.keys()'
}

@test "the out-of-memory kills of the nearest cgroup that counts them" {
    mkdir -p cgroups/job/step cgroups/memory
    printf 'oom 9\noom_kill 3\noom_group_kill 1\n' >cgroups/job/memory.events
    in_cgroup 0::/job/step
    traced "header['oom_kills'] == {'count': 3, 'file': '/sys/fs/cgroup/job/memory.events',
        'inode': $(stat -c %i cgroups/job/memory.events), 'boot_id': '$(</proc/sys/kernel/random/boot_id)'}"
    printf 'oom_kill_disable 0\nunder_oom 0\noom_kill 7\n' >cgroups/memory/memory.oom_control
    in_cgroup $'4:memory:/docker/a\n0::/job'
    traced 'header["oom_kills"]["count"] == 7' \
        'header["oom_kills"]["file"] == "/sys/fs/cgroup/memory/memory.oom_control"'
    in_cgroup 0::/
    traced '"oom_kills" not in header'
}

@test "each GPU's UUID and PCI address, and what a bundle keeps of them" {
    shim SIM_PROFILE=two-devices "$STEPS" init
    traced 'header["gpus"][1]["uuid"] == "GPU-f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfe01"' \
        '[gpu["pci"] for gpu in header["gpus"]] == ["0000:00:00.0", "0000:01:00.0"]'
    "$CUDAFIX" report --bundle bundle.jsonl >/dev/null
    output=$(head -n1 bundle.jsonl)
    holds 'it["gpus"][1]["pci"] == "0000:01:00.0"' '"f0f1" not in str(it)' '"oom_kills" not in it'
}

# shares_nothing_of PATTERN: though the trace has it.
shares_nothing_of() {
    grep -q "$1" traces/*.jsonl
    "$CUDAFIX" report --format markdown --bundle bundle.jsonl >shared.md
    "$CUDAFIX" report --format html >shared.html
    run -1 grep "$1" bundle.jsonl shared.md shared.html
    bare "$CUDAFIX" diff traces bundle.jsonl
    printed "No differences."
}

@test "a shared report has no GPU's UUID from a variable or a message (injected)" {
    local uuid=f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfe00
    shim CUDA_VISIBLE_DEVICES="-1,GPU-$uuid,GPU-f0f1" NVIDIA_VISIBLE_DEVICES="MIG-GPU-$uuid/1/0,MIG-$uuid" \
        PYTORCH_ALLOC_CONF=GPU-based "$STEPS" init exit=1
    shares_nothing_of '\bf0f1'
    output=$(head -n1 bundle.jsonl)
    holds 'it["env"]["CUDA_VISIBLE_DEVICES"] == "-1,GPU-...,GPU-..."' 'it["env"]["PYTORCH_ALLOC_CONF"] == "GPU-based"'
    shim CUDAFIX_INJECT=cuMemAlloc:error=214 "$STEPS" start alloc=1M exit=1
    shares_nothing_of '\bf0f1'
}

@test "nor the folders of a relative path" {
    mkdir secret
    cp "$SHIM" secret
    bare LD_PRELOAD=secret/libcudafix.so PYTORCH_ALLOC_CONF=../secret/a "$STEPS" init
    shares_nothing_of secret
}

@test "a MIG slice and a vGPU are known by their names (simulated)" {
    is() {
        shim SIM_CLAIMS_NAME="$1" "$STEPS" init
        traced "[key for key in ('mig', 'vgpu') if header['gpus'][0][key]] == '${*:2}'.split()" \
            "header['gpus'][0]['uuid'].startswith('MIG-') == header['gpus'][0]['mig']"
    }
    is "NVIDIA A100-SXM4-40GB"
    is "NVIDIA GeForce RTX 2080 with Max-Q Design"
    is "NVIDIA A100-SXM4-40GB MIG 1g.5gb" mig
    is "NVIDIA A40-24Q" vgpu
    is "GRID A100-1-5C MIG 1g.5gb" mig vgpu
}

# loading STEP...: each is a file to load, made here from an empty library, or a call's name.
loading() {
    local step
    for step; do
        [[ $step != */* ]] || install -D "$BUILD/tests/bench/empty.so" "$step"
    done
    shim ASAN_OPTIONS=detect_leaks=0 "$PYTHON" -S -c 'import ctypes, sys
for step in sys.argv[1:]:
    ctypes.CDLL("./" + step) if "/" in step else getattr(ctypes.CDLL("libcuda.so.1"), step)(0)' "$@"
    exited 0
}

VERSIONS='sorted((it["name"], it.get("version", ""), "bytes" in it) for it in header["libraries"])'

@test "the versions of loaded libraries, from their files and their wheels" {
    local site="my env/site-packages"
    mkdir -p "$site"/{torch-2.5.1+cu124,torch_geometric-2.6.1,torch_cudnn-1.0,jaxlib-0.4.1,cupy_cuda12x-13.3.0}.dist-info \
        "$site"/{nvidia_cublas_cu11-11.11.3.6,nvidia_cublas_cu12-12.4.5.8,nvidia_cudnn_cu12-9.1.0.70}.dist-info \
        "$site"/nvidia_nccl_cu1{1-2.20.5,2-2.21.5}.dist-info
    loading "$site"/{torch/lib/libc10.so,torch/lib/libcudnn.so.9,cupy/core.cpython-311.so} \
        "$site"/nvidia/{cublas/lib/libcublas{,Lt}.so.12,nccl/lib/libnccl.so.2} \
        "$site"/torchvision.libs/libcudart-41118559.so.12 cuda/libcudart.so.11.8.89 torch/mine.so cuInit
    traced "$VERSIONS == [('cublas', '12.4.5.8', False), ('cudart', '11.8.89', False), ('cudart', '12', True),
        ('cudnn', '9', True), ('cupy', '13.3.0', False), ('nccl', '2', True), ('torch', '2.5.1+cu124', False)]"
}

@test "a library that starts later is added, and a driver that does not start still has the first" {
    loading lib/libcudart.so.12.4.1 cuInit lib/libnccl.so.2.21.5 cuInit cuInit
    traced "$VERSIONS == [('cudart', '12.4.1', False), ('nccl', '2.21.5', False)]"
    CUDA_VISIBLE_DEVICES=-1 loading lib/libcudart.so.12.4.1 cuInit
    traced "$VERSIONS == [('cudart', '12.4.1', False)]" '"gpus" not in header'
}
