# Programs that never use CUDA behave as without the release's library, and other preloads go with it.

load ../support/helpers

SHIM=$BUILD/portable/$(uname -m)/libcudafix.so
LIBRARIES=/usr/lib/$(uname -m)-linux-gnu

# unchanged SCRIPT: the same output, errors and status, each time in an empty folder, and no trace.
unchanged() {
    local preload results=()
    for preload in "" "$SHIM"; do
        rm -rf work && mkdir work
        bare -C work HOME="$PWD/work" LD_LIBRARY_PATH= LD_PRELOAD="$preload" bash -c "$1"
        results+=("$status, $output, $stderr")
    done
    [[ ${results[0]} == "${results[1]}" ]] || fail "without the shim: ${results[0]}"
    file_count '*' 0
}

@test "bash" {
    # shellcheck disable=SC2016
    unchanged 'trap "echo trapped" USR1; kill -USR1 $$; (exit 3); echo $?; yes | head -n 1; ls /proc/self/fd
        grep ^Sig[BIC] /proc/self/status; exec 2>&-; missing; exit 7'
    exited 7
    printed trapped
}

@test "git" {
    unchanged 'export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@localhost,DATE=2020-01-01T00:00:00Z}
        git init -qb main a && cd a && seq 9999 >file && git add . && git commit -qm one && git gc -q &&
        git clone -q . ../b && git -C ../b log'
    printed one
}

@test "gcc, whose linker loads a plugin" {
    unchanged 'echo "int main(void) { return 5; }" | gcc -flto -frandom-seed=1 -x c - && cksum a.out; ./a.out'
    exited 5
}

@test "a JVM" {
    unchanged 'echo "class A { public static void main(String[] a) throws Exception {
        try { a[0].length(); } catch (RuntimeException e) { System.out.println(\"caught\"); }
        System.out.println(new ProcessBuilder(\"false\").start().waitFor()); } }" >A.java; java A.java'
    printed "caught 1"
}

@test "Node" {
    unchanged 'node -e "new (require(\"worker_threads\").Worker)(\"console.log(6 * 7)\", {eval: true});
        console.log(require(\"child_process\").execSync(\"echo child\").toString())"'
    printed 42 child
}

# Its own log has times and pids.
@test "Chromium, headless" {
    unchanged 'echo "<script>document.write(6 * 7)</script>" >page.html
        chromium --headless --no-sandbox --disable-background-networking --no-proxy-server \
            --host-resolver-rules="MAP * ~NOTFOUND" --dump-dom page.html 2>log; echo $?; grep -c cudafix log'
    [[ $output == *"</script></head><body>42"* ]]
}

@test "CPython's own tests" {
    unchanged "/usr/bin/python3 -m test -j2 --junit-xml=results.xml ${CPYTHON_TESTS:-test_ctypes test_threading} &>log
        echo \$?; /usr/bin/python3 $TESTS/support/outcomes.py results.xml"
    echo "# measured: $(awk 'NR > 1 { print $NF }' <<<"$output" | sort | uniq -c | xargs)" >&3
    ((${#lines[@]} > 400))
}

@test "under libfaketime, run finds the trace and clean keeps a new file" {
    local faketime=LD_PRELOAD=$LIBRARIES/faketime/libfaketime.so.1
    bare "$faketime" NO_FAKE_STAT=1 FAKETIME=+20y "$CUDAFIX" run "$STEPS" start exit=1
    said "exited with status 1" "(pid "
    for trace in traces/*; do mv "$trace" "$trace.part"; done
    bare "$faketime" FAKETIME=-2d "$CUDAFIX" clean
    file_count '*.part' 1
    bare "$faketime" FAKETIME_FAKEPID=5 "$CUDAFIX" run "$STEPS" start
    exited 0
}

@test "under a faked pid, Ctrl-C ends a wait and the trace has the real pid (injected)" {
    shim LD_PRELOAD="$SHIM $LIBRARIES/faketime/libfaketime.so.1" FAKETIME_FAKEPID=99999999 \
        CUDAFIX_WAIT=1m CUDAFIX_INJECT=cuMemAlloc:error=2:when=1..12 "$STEPS" start pester=2 alloc=1M
    printed "alloc 2"
    traced 'header["pid"] != 99999999'
}

@test "before and after jemalloc and libfaketime, whose clock stands still or moves at each reading" {
    export CUDAFIX_WAIT=100ms
    for other in "$LIBRARIES"/{libjemalloc.so.2,faketime/libfaketime.so.1}; do
        for order in "$SHIM $other" "$other $SHIM"; do
            export FAKETIME='2020-01-01 00:00:00'
            shim LD_PRELOAD="$order" CUDAFIX_INJECT=cuMemAllocAsync:error=801,cuIpcGetMemHandle:error=2 \
                timeout 60 "$STEPS" init gl kernels async=1M compute export threads-at-once=4
            exited 0
            printed "gl 0 kernels 0 async 0 compute 0 export 0"
            found gl-context pool ipc
            FAKETIME="@$FAKETIME i1"
            for way in handle proc-v2; do
                shim LD_PRELOAD="$order" "$PROGRAMS/lookups" "$way"
                exited 0
                traced 'len(named("cuDriverGetVersion")) == 1'
            done
        done
    done
}
