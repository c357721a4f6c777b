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

# compile NAME
compile() {
    needs_gl
    command -v nvcc >/dev/null || skip "nvcc is not installed"
    nvcc -arch=native -I"$TESTS" -o "$1" "$BATS_TEST_DIRNAME/programs/gl_$1.cu" "$GL/window.so" -lGL
}

@test "a vertex animation and a surface write give the bytes that they give on NVIDIA's GL" {
    compile animation
    for way in "" surface; do
        env "$NATIVE" ./animation $way >native 2>renderer
        grep -q NVIDIA renderer
        run ! ./animation $way
        rm -rf traces
        LD_PRELOAD=$SHIM ./animation $way >bridged
        [[ -s native ]]
        cmp native bridged
        traced '"llvmpipe" in findings["gl-interop"]["evidence"]["renderer"]'
    done
}

# NVIDIA's GL is no reference for this: with driver 580 it samples zeros, and loses the writes.
@test "kernels sample a whole cube map, and write to it through a surface" {
    compile cube
    LD_PRELOAD=$SHIM ./cube >sampled
    LD_PRELOAD=$SHIM ./cube surface >painted
    "$PYTHON" - <<'PYTHON'
def texels(levels):
    for level in range(levels):
        side = range(16 >> level)
        yield from ((x, y, face + 1, level + 1) for face in range(6) for y in side for x in side)
assert open("sampled", "rb").read() == b"".join(map(bytes, texels(5)))
assert open("painted", "rb").read() == b"".join(bytes((y, x, 2 * z - 1, 255)) for x, y, z, _ in texels(1))
PYTHON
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
