# What make dist and make install give.

load ../support/helpers

ROOT=$TESTS/..

# Or make would build a copy's sources into the tested folder, and spoil its lists of headers.
as_a_user() {
    env -u BUILD "$@"
}

# copy_sources FOLDER: what a clone would have, with changes that are not committed yet.
copy_sources() {
    mkdir "$1"
    git -C "$ROOT" ls-files -z --cached --others --exclude-standard | tar -C "$ROOT" --null -cT - | tar -xC "$1"
}

# repairs_with COMMAND: a cudafix that is outside the checkout, with its own library.
repairs_with() {
    [[ $("$1" path) == "$PWD"/* ]]
    bare "$1" run "$STEPS" init gl
    printed "gl 0"
}

@test "both releases need glibc 2.17 and nothing else, and export only their own names" {
    for arch in x86_64 aarch64; do
        tar -xf "$BUILD"/dist/*-"$arch".tar.gz
        for file in ./*-"$arch"/{bin/cudafix,lib/libcudafix.so}; do
            readelf -h "$file" | grep -qi "Machine:.*${arch/_/-}"
            readelf -V "$file" | grep -o 'GLIBC_[0-9A-Z._]*' >versions
            [[ $(echo GLIBC_2.17 | sort -V - versions | tail -n 1) == GLIBC_2.17 ]]
            run ! grep -vE '\[(lib(c|dl|pthread)\.so|ld-linux)' <(readelf -d "$file" | grep -E 'NEEDED|R(UN)?PATH')
        done
        run ! grep -vxE 'cu[A-Z]\w+|cudafix_\w+|dlopen|dlv?sym|(_|quick_)?exit|_Exit|f?exec[lv]\w*|daemon|__libc_start_main|__asan_default_options' \
            <(readelf -W --dyn-syms "$file" | awk '$5 ~ /GLOBAL|WEAK/ && $7 != "UND" { print $8 }')
    done
}

@test "the command reads a trace, and packs and unpacks one, under the 2.17 loader, on both processors" {
    cp "$TESTS/fixtures/format-1.jsonl" plain
    tar -czf inner.tar.gz plain
    "$PYTHON" -m zipfile -c packed inner.tar.gz
    for arch in x86_64 aarch64; do
        local libraries=$BUILD/portable/$arch/deps/sysroot/$arch-conda-linux-gnu/sysroot/lib64
        local command=("qemu-$arch-static" "$libraries/ld-2.17.so" --library-path "$libraries" "$BUILD/portable/$arch/cudafix")
        for file in plain packed; do
            "${command[@]}" show "$file" | diff - "$TESTS/fixtures/format-1.txt"
        done
        "${command[@]}" report packed --bundle "$arch.jsonl.gz" >text
        gzip -dc "$arch.jsonl.gz" | grep -q '"type":"summary"'
    done
}

@test "a release has the licence of each library in it" {
    for release in "$BUILD"/dist/*.tar.gz; do
        [[ $(tar -tf "$release" | grep -o 'LICENSE.*' | xargs) == "LICENSE LICENSE.jansson LICENSE.libarchive LICENSE.zlib" ]]
    done
}

@test "a build in another folder, at another time and with another umask gives the same bytes" {
    copy_sources elsewhere
    umask 077
    for arch in x86_64 aarch64; do
        mkdir -p "elsewhere/build/portable/$arch"
        cp -a "$BUILD/portable/$arch/deps" "elsewhere/build/portable/$arch"
        touch "elsewhere/build/portable/$arch/deps/build.done"
    done
    make -C elsewhere dist >log
    diff -r elsewhere/build/dist "$BUILD/dist"
}

@test "the wheel carries the tarball's binaries, and pip makes a working command of it" {
    tar -xf "$BUILD"/dist/*-"$(uname -m)".tar.gz
    "$PYTHON" -m venv venv
    venv/bin/pip install --quiet --no-index "$BUILD"/dist/*_"$(uname -m)".whl
    cmp venv/bin/cudafix cudafix-*/bin/cudafix
    cmp venv/lib/libcudafix.so cudafix-*/lib/libcudafix.so
    repairs_with venv/bin/cudafix
    venv/bin/pip uninstall --quiet --yes cudafix
    [[ ! -e venv/lib/libcudafix.so ]]
}

@test "pip install --target gives a working command, also for a pip that knows only manylinux2014" {
    "$PYTHON" -m venv venv
    venv/bin/pip install --quiet --no-index --target target "$BUILD"/dist/*_"$(uname -m)".whl
    repairs_with target/bin/cudafix
    [[ -f $(dirname "$(target/bin/cudafix path)")/libcudafix/libcuda.so ]]
    for arch in x86_64 aarch64; do
        venv/bin/pip download --quiet --no-index --find-links "$BUILD/dist" --only-binary :all: \
            --platform "manylinux2014_$arch" cudafix
    done
}

@test "pip installs from a git URL" {
    copy_sources clone
    (cd clone && git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm test)
    "$PYTHON" -m venv venv
    as_a_user venv/bin/pip install --quiet "git+file://$PWD/clone"
    rm -rf clone
    repairs_with venv/bin/cudafix
}

@test "after make install the library goes by its bare name, and make uninstall leaves no file" {
    as_a_user make -C "$ROOT" install DESTDIR="$PWD/a root" PREFIX=/opt/x >log
    mv "a root" root
    repairs_with root/opt/x/bin/cudafix
    echo 'import ctypes; cuda = ctypes.CDLL("libcuda.so.1"); print(cuda.cuInit(0))' >script.py
    rm -r traces
    LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$PWD/root/opt/x/lib LD_PRELOAD=libcudafix.so "$PYTHON" script.py
    traced 'named("cuInit")'
    make -C "$ROOT" uninstall DESTDIR="$PWD/root" PREFIX=/opt/x >log
    [[ -z $(find root -type f) ]]
}
