# The table of ranks, missing ranks, --rank and --check; and a simulated job of 64 ranks.

load ../../support/helpers
load ../../support/kernels
load ../../support/jobs

# move_to_hosts COUNT: so many ranks to a host.
move_to_hosts() {
    local trace number
    for trace in traces/*.jsonl; do
        number=$(grep -m1 -oP '"rank":\K\d+' "$trace")
        sed -i "1s/\"host\":\"[^\"]*\"/\"host\":\"node$((number / $1)).example\"/" "$trace"
    done
}

# Rank 2 fails, and rank 4 leaves no trace.
small_job() {
    for number in 0 1 3 5; do
        rank $number WORLD_SIZE=6 CUDA_VISIBLE_DEVICES=0 "$STEPS" start alloc=$((number + 1))G sync free
    done
    rank 2 WORLD_SIZE=6 "${KERNELS[@]}" plain
    move_to_hosts 3
}

# others_wait RANK: the 63 other ranks of 64 wait in their fourth collective.
others_wait() {
    local number others=()
    export WORLD_SIZE=64
    for number in {0..63}; do ((number == $1)) || others+=("$number"); done
    for number in "${others[@]}"; do start_rank "$number" CUDAFIX_RING=64K "${KERNELS[@]}" rank join; done
    await_ranks "${others[@]}"
    sleep 0.7
}

@test "equal ranks share a row, in each format" {
    small_job
    reports -- "Rank Program Host GPU End Peak Last call 0-1,3,5 steps node0 +1 0 exit 0 1-6 GiB cuCtxSynchronize" \
        "node0 0 exit 1 [kernel-fault] 4 KiB cuCtxSynchronize, $(line_of finish) in finish()" "4 - - - no trace"
    reports --format markdown -- "**Ranks**" "0-1,3,5 steps host1 +1 0 exit 0" '!node'
    reports --format html -- '<tr><td class="n">0-1,3,5</td><td>steps</td><td>host1 +1</td>' \
        '<tr class="chosen"><td class="n">2</td>' "no trace" '!node'
    blames explained 'it["missing_ranks"] == [[4, 4]] and not it["verdict"]["blames_missing_ranks"]'
    holds '(row := it["ranks"][0])["ranks"] == [0, 1, 3, 5]' 'row["hosts"] == ["node0.example", "node1.example"]' \
        'row["peak_bytes"] == 6 << 30' 'it["ranks"][1]["cause"] == "kernel-fault"' \
        '[it["processes"][i]["header"]["rank"] for i in row["processes"]] == row["ranks"]'
}

@test "a bundle gives the same table" {
    small_job
    "$CUDAFIX" report --format markdown --bundle bundle.jsonl | sed -n '/Ranks/,/Machine/p' >whole
    "$CUDAFIX" report --format markdown bundle.jsonl | sed -n '/Ranks/,/Machine/p' | diff - whole
    grep -q "cuCtxSynchronize, steps.c" whole
}

@test "the GPU is the one that it used, as the host numbers them" {
    rank 0 SIM_PROFILE=two-devices "$STEPS" start device=1 physical=2M
    rank 1 "$STEPS" start exit=1
    sed -i '/"rank":1/s/"env":{/&"CUDA_VISIBLE_DEVICES":"5",/' traces/*
    blames unexplained '[row["gpus"] for row in it["ranks"]] == [[1], [5]]'
}

@test "one process has no table, and of many rows the screen keeps the blamed and the rare" {
    rank 20 "$STEPS" start
    reports -- '!Ranks' '!no trace'
    for number in {19..0}; do rank "$number" "$STEPS" start exit=$((number < 18 ? number / 2 + 1 : number)); done
    reports -- "19 $(uname -n | cut -d. -f1) 0 exit 19" "exit 18" "exit 0" "4 more: see --format markdown" '!exit 9'
    reports --format markdown -- "exit 9" '!more: see'
}

@test "a job is not healthy when a rank has no trace, unless that is to be expected" {
    for number in 0 1 2; do rank $number WORLD_SIZE=4 "$STEPS" start; done
    rank 0 "$STEPS" init
    blames unfinished 'text.startswith("Rank 3 of 4 has no trace here.") and it["verdict"]["blames_missing_ranks"]'
    sed -i 's/"world_size":4/"world_size":6/' traces/*
    blames healthy '"Ranks 3-5 of 6 have no trace here. For a verdict on the whole job" in text'
    sed -i 's/"world_size":6/"world_size":"18446744073709551615"/; s/"env":{/&"CUDAFIX_DUMP":"problem",/' traces/*
    blames healthy '"a rank that ends well leaves none" in text'
}

@test "a rank that failed alone goes before one that had yet to start" {
    for number in 0 2; do start_rank $number WORLD_SIZE=4 "$STEPS" start touch=ready$number await=never; done
    await_ranks 0 2
    rank 1 WORLD_SIZE=4 "$STEPS" start exit=1
    end_ranks
    blames unexplained 'text.startswith("steps (rank 1") and "Rank 3 of 4 has no trace" in text'
}

@test "the size of a job is that of the launcher which gave the rank" {
    size_is() {
        shim "${@:2}" "$STEPS" init
        traced "header.get('world_size') == $1"
    }
    size_is 16 RANK=3 WORLD_SIZE=16 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2
    size_is 4 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4
    size_is 4 PMI_RANK=3 PMI_SIZE=4
    size_is None SLURM_PROCID=0 SLURM_NTASKS=8
    size_is None RANK=3 WORLD_SIZE=many SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2
}

@test "--rank picks one, from a folder, a joined file or a pipe" {
    small_job
    cat traces/* >joined
    for source in traces joined; do
        blames healthy 'len(it["processes"]) == 1 and header["rank"] == 3 and not it["missing_ranks"]' --rank 3 $source
        [[ $("$CUDAFIX" show --rank=3 $source | grep -oE '^# [a-z0-9]+, pid|bytesize=[0-9]{10}' | xargs) == "# steps, pid bytesize=4294967296" ]]
        output=$("$CUDAFIX" export --rank 3 $source -o -)
        holds '[e["args"]["name"][:7] for e in it["traceEvents"] if e["name"] == "process_name"] == ["rank 3:"]'
    done
    "$CUDAFIX" report --rank 2 - < <(cat joined) | grep -q "(rank 2, pid"
    "$CUDAFIX" report --rank 5 joined --bundle bundle.jsonl >/dev/null
    [[ $(grep -o '"rank":[0-9]*' bundle.jsonl) == '"rank":5' ]]
}

@test "--rank says which ranks there are, and refuses what is none" {
    small_job
    for verb in report show "export -o out.json"; do
        read -ra words <<<"$verb"
        bare "$CUDAFIX" "${words[@]}" --rank 4
        exited 1
        said_once "no trace is of rank 4. There are traces of 0-3,5."
        [[ -z $output && ! -e out.json ]]
        for bad in "--rank -1" "--rank 1,2" "--rank=" "--rank 1 --rank 2"; do
            # shellcheck disable=SC2086 # its words
            run -2 "$CUDAFIX" "${words[@]}" $bad
        done
    done
    shim "$STEPS" init
    bare "$CUDAFIX" show --rank 0
    said "These have no ranks."
}

@test "--check exits with 3 if a process failed, and still reports" {
    small_job
    run -0 "$CUDAFIX" report
    run -3 "$CUDAFIX" report --check
    [[ $output == Verdict* ]]
    run -0 "$CUDAFIX" report --check --rank 0
    run -3 "$CUDAFIX" report --check traces absent
    run -1 "$CUDAFIX" report --check --rank 0 traces absent
    shim "$STEPS" start future-ptx
    run -0 "$CUDAFIX" report --check
}

@test "text from a trace stays text in the table" {
    small_job
    sed -Ei 's/"(host|program|function)":"/&<b \\u001b\\n/g' traces/*
    for format in text markdown html; do "$CUDAFIX" report --format $format >"as-$format"; done
    run ! grep -P '\x1b' as-text as-markdown as-html
    run ! grep '<b ' as-html
    run ! grep -vxE '|    .*|### cudafix report|\*\*[A-Za-z]+\*\*' as-markdown
}

@test "of 64 ranks, one is killed and the others then fail (simulated)" {
    export WORLD_SIZE=64
    for number in {0..16} {18..63}; do start_rank "$number" "$STEPS" start alloc=1G touch="ready$number" await=gone exit=1; done
    await_ranks {0..16} {18..63}
    rank 17 "$STEPS" start alloc=1G raise=9
    touch gone
    wait "${background[@]}" || true
    blames unexplained 'header["rank"] == 17 and [len(row["ranks"]) for row in it["ranks"]] == [63, 1]'
    reports -- "0-16,18-63"
    (($(wc -l <<<"$output") <= 24))
}

@test "of 64 ranks, one runs out of memory and the launcher kills the others (simulated)" {
    others_wait 40
    rank 40 CUDAFIX_WAIT=0 "$STEPS" start alloc=50G alloc=50G exit=1
    end_ranks
    blames explained 'header["rank"] == 40 and it["verdict"]["finding"]["id"] == "device-memory"'
    reports -- "0-39,41-63" "in cuCtxSynchronize, $(line_of finish)" "exit 1 [device-memory] 50 GiB cuMemAlloc" \
        "in allocate_plainly(): 1 allocation" "ranks 0-39,41-63 wait after" "rank 40 has never launched it"
}

@test "of 64 ranks, one never starts; and then it starts, and is stuck (simulated)" {
    others_wait 63
    blames unfinished 'text.startswith("Rank 63 of 64 has no trace") and it["verdict"]["blames_missing_ranks"]'
    start_rank 63 "${KERNELS[@]}" rank sleep
    await_ranks 63
    blames unfinished 'header["rank"] == 63 and text.startswith("The straggler is rank 63") and not it["missing_ranks"]'
    end_ranks
    blames unexplained 'header["rank"] == 63 and text.startswith("The straggler is rank 63")'
    rm "$(grep -l '"rank":63' traces/*)"
    blames unexplained 'text.startswith("Rank 63 of 64 has no trace")'
}

@test "--rank does not lay the failure of the command on a rank that ended well" {
    # shellcheck disable=SC2016 # for the inner shell
    bare "$CUDAFIX" run sh -c 'RANK=0 "$0" start future-ptx; RANK=1 "$0" start; RANK=2 "$0" start alloc=1M exit=1' "$STEPS"
    blames unexplained '"no trace of this rank shows" in text' --rank 0
    blames unexplained '"no trace of this rank shows" in text' --rank 1
}

@test "run inside a launcher does not call the other ranks missing" {
    bare RANK=1 WORLD_SIZE=4 "$CUDAFIX" run "$STEPS" start exit=1
    said "(rank 1, pid"
    [[ $stderr != *"no trace here"* ]]
    bare SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 "$CUDAFIX" run env RANK=1 WORLD_SIZE=2 "$STEPS" start exit=1
    said "Rank 0 of 2 has no trace here."
}

@test "a RANK that is no number gives way to the next launcher's" {
    shim RANK=-1 WORLD_SIZE=1 SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=3 "$STEPS" init
    traced 'header["rank"] == 2' 'header["world_size"] == 3'
}

@test "no rank past the size of the job is missing" {
    for number in 0 1 7 9; do rank $number WORLD_SIZE=3 "$STEPS" start; done
    blames unfinished 'it["missing_ranks"] == [[2, 2]]'
}

@test "the ranks of a restart are no stragglers for those that waited in the attempt before" {
    for number in 0 1; do start_rank $number WORLD_SIZE=3 "${KERNELS[@]}" rank join; done
    await_ranks 0 1
    sleep 0.7
    rank 2 WORLD_SIZE=3 "$STEPS" start exit=1
    end_ranks
    for number in 0 1 2; do rank $number WORLD_SIZE=3 "$STEPS" start launches=1; done
    blames unexplained 'header["rank"] == 2 and "straggler" not in text and "none has failed" in text'
}
