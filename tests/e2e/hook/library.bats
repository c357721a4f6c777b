# The shape of the library that ships. Sanitized builds have another, so they leave this out.

load ../../support/helpers

@test "it exports the headers' functions, its libc hooks, cudafix.h and nothing else" {
    sed -n 's/^    FN_\(.*\),$/\1/p' "$BUILD/generated/functions.h" >expected
    printf '%s\n' dlopen dlsym dlvsym __libc_start_main {,_,quick_}exit _Exit exec{l,le,lp,v,ve,veat,vp,vpe} \
        fexecve daemon __asan_default_options cudafix_{mark,dump,version} >>expected
    nm -D --defined-only "$SHIM" | cut -d" " -f3 | sort | diff - <(sort expected)
    grep -qx cuVDPAUGetDevice expected
    grep -qx cuMemcpyHtoD_v2_ptds expected
}

@test "it needs only glibc" {
    readelf -d "$SHIM" | grep NEEDED >needed
    run ! grep -vE 'lib(c|dl|pthread)\.so|ld-linux' needed
}

@test "no other preload can answer its system calls, or those for the time or a path's status" {
    nm -D --undefined-only "$SHIM" >imported
    grep -qw mmap imported
    run ! grep -wE 'syscall|clock_gettime|(__)?(l?x?stat|fx?statat)(64)?' imported
}
