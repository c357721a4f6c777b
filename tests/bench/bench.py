"""What the shim costs, as ratios within one run: bench.py BUILD_FOLDER real|simulated."""

from command_rows import bench_command
from harness import HAS_TORCH, skipped
from recording_rows import bench_recording
from repair_rows import bench_repairs

print("Medians of alternating runs, with their range.")
bench_recording()
bench_repairs()
bench_command()
if not HAS_TORCH:
    skipped.append("the PyTorch rows, which need it and a GPU")
for rows in skipped:
    print(f"\nSkipped: {rows}.")
