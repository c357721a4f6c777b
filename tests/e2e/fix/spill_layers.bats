# spill beside a simulated kernel module, where libcuda.so.1 may be a quota layer.

load ../../support/helpers
load ../../support/libcuda

export CUDAFIX_SPILL=1G CUDAFIX_FIXES=spill-at-once

# allocates_with FILE: the simulated driver under that name, on a full card.
allocates_with() {
    place_driver "$1"
    on_machine shim "$(dirname "$1")" "$STEPS" start fill-card=32M alloc=100M
}

@test "a libcuda.so.1 that is not NVIDIA's may have a quota, which is kept" {
    allocates_with layer/libcuda.so.1
    printed "alloc 2"
    said "may be a layer with a quota"
    traced 'findings["spill-refused"]["evidence"]["not_spilled"] == "layer"'
}

@test "NVIDIA's own library spills, as does any where there is no kernel module" {
    allocates_with "$HOST"
    printed "alloc 0"
    MODULE='' allocates_with wsl/libcuda.so.1
    printed "alloc 0"
}
