# CUDA-GL programs on a real GPU under Xvfb: on Mesa with the shim, against NVIDIA's GL without it.

load ../support/helpers

NATIVE=__GLX_VENDOR_LIBRARY_NAME=nvidia
GL=$BUILD/tests/gl

@test "PyCUDA's gl.autoinit, RegisteredBuffer and BufferObject" {
    needs_gl
    needs_module pycuda
    local program=("$PYTHON" "$BATS_TEST_DIRNAME/programs/pycuda_gl.py" "$GL/window.so")
    bare "${program[@]}"
    failed
    said "wasn't able to create a context"
    shim "${program[@]}"
    printed "1103 1200 1154 250"
    traced 'list(findings) == ["gl-context", "gl-interop"]'
}

# gives_the_native_bytes PROGRAM: also with "surface".
gives_the_native_bytes() {
    needs_gl
    command -v nvcc >/dev/null || skip "nvcc is not installed"
    nvcc -arch=native -I"$TESTS" -o program "$BATS_TEST_DIRNAME/programs/$1.cu" "$GL/window.so" -lGL
    for way in "" surface; do
        env "$NATIVE" ./program $way >native 2>renderer || fail "$(<renderer)"
        grep -q NVIDIA renderer
        run ! ./program $way
        rm -rf traces
        LD_PRELOAD=$SHIM ./program $way >bridged
        [[ -s native ]]
        cmp native bridged
        traced '"llvmpipe" in findings["gl-interop"]["evidence"]["renderer"]'
    done
}

@test "a vertex animation and a surface write give the bytes that they give on NVIDIA's GL" {
    gives_the_native_bytes gl_animation
}

@test "so does a whole cube map, when it is sampled and through a surface" {
    gives_the_native_bytes gl_cube
}

@test "on NVIDIA's GL the shim stays out of the way" {
    needs_gl
    shim "$NATIVE" "$GL/scenes" draw
    printed "word 42"
    said_nothing
    traced 'not any("fix" in c for c in calls)'
}

@test "on NVIDIA's GL, what the driver refuses is copied" {
    needs_gl
    shim "$NATIVE" CUDAFIX_INJECT=cuGraphicsGLRegisterBuffer:error=999 "$GL/scenes" draw
    printed "word 42"
    said VirtualGL
    shim "$NATIVE" CUDAFIX_INJECT=cuGraphicsGLRegisterImage:error=999 "$GL/layers"
    exited 0
    bare "$NATIVE" "$GL/scenes" signed
    [[ $output != 0 ]] || fail "the driver should refuse a signed normalized format"
    shim "$NATIVE" "$GL/scenes" signed
    printed 0
}

@test "unregistering after the GL context has gone frees the device's memory" {
    needs_gl
    shim "$GL/scenes" outlive-gl
    printed "219 0 400 leaked 0"
}
