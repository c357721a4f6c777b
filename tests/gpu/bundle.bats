# What a real framework's bundle weighs.

load ../support/helpers

@test "the bundle of a PyTorch failure, after the ring has wrapped, is under 1 MB compressed" {
    needs_module torch
    cat >train.py <<'PYTHON'
import runpy, sys, torch
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0])
torch.empty(1 << 40, device="cuda")
PYTHON
    shim CUDAFIX_WAIT=0 "$PYTHON" train.py "$TESTS/bench/transformer.py" small <<<300
    failed
    said "out of memory"
    "$CUDAFIX" report --bundle bundle.jsonl.gz >text
    echo "# measured: $(cat traces/*.jsonl | wc -c) bytes, and $(wc -c <bundle.jsonl.gz) as a bundle" >&3
    bare "$CUDAFIX" report --format json bundle.jsonl.gz
    holds 'it["verdict"]["kind"] == "explained"' \
        '(summary := it["processes"][0]["summary"])["dropped"] > summary.get("folded", 0)'
    (($(wc -c <bundle.jsonl.gz) < 1000000))
}
