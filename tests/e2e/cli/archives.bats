# Traces as people send them: compressed, archived, pasted, and in folders of folders.

load ../../support/helpers

# record [STEPS...]: trace.jsonl, and what show prints of it as expected.
record() {
    shim "$STEPS" init gl alloc=1M alloc=0 "$@"
    cp traces/*.jsonl trace.jsonl
    "$CUDAFIX" show trace.jsonl >expected
}

# rank NUMBER STEPS...: one more process of a job.
rank() {
    env LD_PRELOAD="$SHIM" RANK="$1" CUDAFIX_RUN=job CUDAFIX_WAIT=0 "$STEPS" "${@:2}" &>/dev/null || true
}

make_zip() {
    "$PYTHON" -m zipfile -c "$@"
}

# reads_the_same FILE: by its path and through a pipe, and with no complaint.
reads_the_same() {
    "$CUDAFIX" show "$1" 2>&1 | diff - expected
    # shellcheck disable=SC2002 # a pipe
    cat "$1" | "$CUDAFIX" show - 2>&1 | diff - expected
}

refused() {
    bare "$CUDAFIX" show "$1"
    exited 1
    said_once "$2"
}

@test "gzip, zip and tar are read, by their content, also inside each other" {
    record
    gzip -k trace.jsonl
    cp trace.jsonl renamed.txt
    make_zip a.zip trace.jsonl
    make_zip b.zip trace.jsonl.gz
    make_zip c.zip renamed.txt
    tar -cf a.tar trace.jsonl
    tar -czf a.tgz --format=pax trace.jsonl.gz
    make_zip d.zip a.tgz
    gzip <trace.jsonl.gz >twice
    { head -n 2 trace.jsonl | gzip && tail -n +3 trace.jsonl | gzip; } >joined
    mkdir tmp
    for file in trace.jsonl.gz ./*.zip a.tar a.tgz twice joined; do TMPDIR=$PWD/tmp reads_the_same "$file"; done
    rmdir tmp
}

@test "what else an archive holds is skipped, and an archive without a trace is refused" {
    record
    mkdir -p sent/__MACOSX sent/empty
    cp "$STEPS" "$TESTS/../README.md" sent
    head -c 2M /dev/zero >sent/core
    echo '{"type":"header","loss":1}' >sent/metrics.jsonl
    echo junk >"sent/__MACOSX/._$(basename traces/*)"
    head -n 2 trace.jsonl >"sent/$(basename traces/*).part"
    make_zip none.zip sent
    refused none.zip "none.zip: the archive holds no cudafix trace."
    cp traces/* sent
    ln sent/steps-*.jsonl "sent/z$(basename traces/*)"
    tar -czf all.tgz sent
    reads_the_same all.tgz
    rm sent/z*
    make_zip all.zip sent
    reads_the_same all.zip
}

@test "a ring in an archive is read, and is preferred to its earlier dump, in any language" {
    shim "$STEPS" start async=1M export alloc=4321 raise=9
    file_count '*.jsonl' 1
    "$CUDAFIX" show traces >expected
    mv traces données
    tar -czf a.tgz données
    tar -czf pax.tgz --format=pax données
    make_zip a.zip données
    gzip <données/*.ring >ring.gz
    for file in a.tgz pax.tgz a.zip ring.gz données/*.ring; do reads_the_same "$file"; done
}

@test "an archive of a job gives the folder's verdict, bundle, replay and timeline" {
    # A bundle follows its input's order. With these names the zip's is the folder's, whatever the pids.
    for name in a b c; do ln -s "$STEPS" $name; done
    STEPS=./a rank 0 start calls=50
    STEPS=./b rank 1 start alloc=1M alloc=900G exit=1
    STEPS=./c rank 2 start calls=50 raise=15
    make_zip job.zip traces
    make_zip reversed.zip traces/c-* traces/b-* traces/a-*
    for path in traces job.zip reversed.zip; do
        "$CUDAFIX" report "$path" --format markdown --bundle "$path.bundle" >"$path.md"
        bare "$CUDAFIX" run --replay "$path" true
        said "replaying"
        echo "$stderr" >"$path.rules"
        "$CUDAFIX" export "$path" -o - | wc -l >"$path.events"
    done
    grep -q "(rank 1, pid" job.zip.md
    for kind in md rules events; do
        diff "traces.$kind" "job.zip.$kind"
        diff "traces.$kind" "reversed.zip.$kind"
    done
    diff <("$CUDAFIX" show traces.bundle) <("$CUDAFIX" show job.zip.bundle)
    diff <("$CUDAFIX" show traces.bundle | sort) <("$CUDAFIX" show reversed.zip.bundle | sort)
}

@test "a damaged trace in an archive is named, and the others are still reported and bundled" {
    rank 0 start
    rank 1 start alloc=900G exit=1
    local files=("$(grep -l '"rank":0' traces/*)" "$(grep -l '"rank":1' traces/*)")
    sed -i '3s/{/</' "${files[0]}"
    tar -czf job.tgz "${files[@]}"
    bare "$CUDAFIX" report job.tgz --bundle bundle.jsonl
    exited 1
    said_once "job.tgz: ${files[0]}:3: not JSON"
    head -n 1 bundle.jsonl | grep -q '"rank":1'
}

@test "a name that ends in .gz compresses a bundle, and a timeline" {
    shim "$STEPS" start kernels launches=60000 alloc=900G exit=1
    "$CUDAFIX" report --bundle plain.jsonl >text
    "$CUDAFIX" report --bundle bundle.jsonl.gz >text
    gzip -dc bundle.jsonl.gz | cmp - plain.jsonl
    (($(wc -c <plain.jsonl) > 10000000 && $(wc -c <bundle.jsonl.gz) < 1000000))
    "$CUDAFIX" export "$TESTS/fixtures/format-1.jsonl" -o timeline.json.gz
    gzip -dc timeline.json.gz | cmp - <("$CUDAFIX" export "$TESTS/fixtures/format-1.jsonl" -o -)
    ln -s /dev/full full.gz
    bare "$CUDAFIX" report "$TESTS/fixtures/format-1.jsonl" --bundle full.gz
    exited 1
    said "cannot write full.gz: No space left"
}

# bats test_tags=limits
@test "an archive past a limit is refused before any of it is read, under a cap on memory" {
    record
    head -c 16M /dev/zero | gzip >part.gz
    { gzip <trace.jsonl && for _ in {1..64}; do cat part.gz; done; } >large.gz
    "$PYTHON" - <<'PYTHON'
import gzip, zipfile
with zipfile.ZipFile("parts.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    archive.write("trace.jsonl")
    for number in range(17):
        archive.write("part.gz", f"{number}.gz")
with zipfile.ZipFile("many.zip", "w") as archive:
    archive.write("trace.jsonl")
    for number in range(20000):
        archive.writestr(str(number), "")
# Its inner layer is 20 GiB of blocks that hold nothing.
empty_blocks = gzip.compress(b"\0\0\0\xff\xff" * (1 << 20))
middle = gzip.compress(gzip.compress(b"")[:10]) + empty_blocks * 4096
open("hollow.gz", "wb").write(gzip.compress(middle, 1))
PYTHON
    truncate -s 1T sparse && tar -cSf sparse.tar trace.jsonl sparse
    gzip <trace.jsonl | gzip | gzip | gzip | gzip >deep.gz
    # A sanitizer's shadow memory is past any cap.
    capped() { ([[ -n $SANITIZERS ]] || ulimit -v 65536 && ulimit -f 0 && exec "$CUDAFIX" show "$1") 2>&1 | cat; }
    for row in {large.gz,parts.zip,hollow.gz,sparse.tar}":256 MiB" "many.zip:20,000 files" "deep.gz:4 layers"; do
        [[ $(capped "${row%:*}") == "cudafix: ${row%:*}: it "*" more than the limit of ${row#*:}; unpack it yourself." ]]
    done
}

@test "an archive that is cut short gives what it has, and one that cannot be read says why" {
    record kernels launches=5000
    gzip <trace.jsonl | head -c -300 >short.gz
    refused short.gz "short.gz: cannot unpack it: truncated gzip input."
    printed "cuInit(Flags=0)"
    head -c 100 short.gz >shorter.gz
    refused shorter.gz "shorter.gz: cannot unpack it: truncated gzip input."
    tar -cz trace.jsonl | head -c -400 >short.tgz
    refused short.tgz "short.tgz: trace.jsonl: cannot unpack it: truncated gzip input."
    "$PYTHON" - <<'PYTHON'
import lzma, struct, zipfile
open("a.xz", "wb").write(lzma.compress(b"{}"))
zipfile.ZipFile("a.zip", "w").write("trace.jsonl")
whole = open("a.zip", "rb").read()
for name, flags, method in ("locked", 1, 0), ("12", 0, 12), ("14", 0, 14), ("93", 0, 93), ("95", 0, 95):
    open(f"{name}.zip", "wb").write(whole[:6] + struct.pack("<HH", flags, method) + whole[10:])
open("changed.zip", "wb").write(whole.replace(b'"Flags":0', b'"Flags":1'))
PYTHON
    refused a.xz "a.xz: it is packed with xz, and only gzip, zip and tar are read"
    refused locked.zip "locked.zip: trace.jsonl: it has a password; unpack it yourself."
    refused changed.zip "bad CRC"
    for method in 12 14 93 95; do refused $method.zip "$method.zip: trace.jsonl: cannot unpack it"; done
}

@test "a trace is found in a message, in a quotation and in a log" {
    record
    # shellcheck disable=SC2016 # fences
    { printf 'Hi,\n\nit fails: {"type":"error"}\n```jsonl\n' && cat trace.jsonl && printf '```\n{"a": 1}\nThanks'; } >message
    sed 's/^/> /' message >quoted
    sed 's/^/    /' trace.jsonl >indented
    { printf '\xef\xbb\xbf' && sed 's/^/2026-12-28T09:15:02.1234567Z /; s/$/\r/' message; } >ci.log
    sed 's/^/\x1b[36mweb-1  |\x1b[0m /' trace.jsonl >compose.log
    sed '2,$s/^/[12:00:01] /' trace.jsonl >from-the-brace
    # shellcheck disable=SC2016
    sed '1s/^/```/; $s/$/```/' trace.jsonl >inline
    make_zip logs.zip ci.log
    for file in message quoted indented ci.log compose.log from-the-brace inline logs.zip; do
        reads_the_same "$file"
        "$CUDAFIX" report "$file" --format markdown | diff - <("$CUDAFIX" report trace.jsonl --format markdown)
    done
}

@test "what a paste has lost or gained is said" {
    record
    sed 's/^/12:00 /; 3i12:00 epoch 3' trace.jsonl >mixed
    bare "$CUDAFIX" show mixed
    [[ $output == "$(<expected)" ]]
    said_once "mixed:3: warning: this line is no part of the trace"
    { echo Hi && head -n -1 trace.jsonl && echo Bye; } >short
    bare "$CUDAFIX" show short
    exited 0
    [[ $stderr == "cudafix: short: warning: the trace is cut short; this is what it has." ]]
    { echo Hi && grep -v '"type":"note"' trace.jsonl | tail -n 2 && cat trace.jsonl; } >headless
    bare "$CUDAFIX" show headless
    said "headless:3: warning: a trace's lines without its header are skipped"
    { echo Hi && head -n 1 trace.jsonl && tail -n +2 trace.jsonl | fold -w 80; } >wrapped
    refused wrapped "wrapped:3: not JSON"
    { echo Hi && fold -w 80 trace.jsonl; } >wrapped
    refused wrapped "wrapped:2: not a cudafix trace: its header is not JSON: premature end"
}

@test "a folder has the traces below it too, compressed or not, and not the data sets" {
    for number in 0 1 2 3; do rank $number init; done
    "$CUDAFIX" show traces >expected
    local files=(traces/*)
    mkdir -p job/node1/tmp job/node2 job/data
    cp "${files[0]}" job
    cp "${files[1]}" job/node1/tmp
    cp "${files[@]:2}" job/node2
    gzip "job/node2/${files[2]#*/}"
    gzip -k "job/node2/${files[3]#*/}"
    echo '{"text":"a"}' | tee job/data/train.jsonl "job/._${files[0]#*/}" | gzip >job/test.jsonl.gz
    ln -s .. job/node2/loop
    mkfifo job/data/pipe.jsonl
    "$CUDAFIX" show job 2>&1 | diff - expected
    cp "${files[0]}" job/data/bundle.jsonl
    [[ $("$CUDAFIX" show job | grep -c '^# steps, pid') == 5 ]]
    [[ $(CUDAFIX_DIR=job "$CUDAFIX" show | grep -c '^# steps, pid') == 1 ]]
}
