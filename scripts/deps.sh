#!/usr/bin/env bash
# Sets up what a make target needs and this machine lacks: deps.sh build|test|lint FOLDER.
# Everything is unpacked under FOLDER, without root, except the C and shell linters, Xvfb and Mesa.
set -euo pipefail

goal=$1
deps=$(realpath -m "$2")
scripts=$(dirname "$(realpath "$0")")
read -ra cc <<<"${CC:-cc}"
python=${PYTHON:-python3}
oldest_toolkit=12040

fail() {
    echo "deps: $*" >&2
    exit 1
}

# has_header HEADER: whether the compiler finds it, on the system or in FOLDER.
has_header() {
    echo "#include <$1>" | "${cc[@]}" -I"$deps/root/usr/include" -E - &>/dev/null
}

# unpack_debs PACKAGE...: with package lists of our own, which apt can update without root.
unpack_debs() {
    command -v apt-get >/dev/null ||
        fail "install your distribution's equivalent of: $*"
    echo "deps: unpacking $* into $deps/root"
    local work
    work=$(mktemp -d)
    mkdir -p "$work/lists/partial" "$deps/root"
    local apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work"
        -o "APT::Sandbox::User=$(id -un)")
    (cd "$work" && "${apt[@]}" update 2>log && "${apt[@]}" download "$@" 2>log) ||
        fail "apt-get could not download $*: $(cat "$work/log")"
    for deb in "$work"/*.deb; do dpkg-deb -x "$deb" "$deps/root"; done
    rm -r "$work"
}

# install_wheels REQUIREMENTS TARGET
install_wheels() {
    local pip=("$python" -m pip)
    if ! "${pip[@]}" --version &>/dev/null; then
        [[ -d $deps/root/usr/share/python-wheels ]] || unpack_debs python3-pip-whl
        pip=("$python" "$(echo "$deps"/root/usr/share/python-wheels/pip-*.whl)/pip")
    fi
    echo "deps: installing $(grep -o '^[a-z][^ ]*' "$scripts/$1" | xargs) into $deps/$2"
    rm -rf "${deps:?}/$2"
    PIP_ROOT_USER_ACTION=ignore "${pip[@]}" install --quiet --only-binary :all: \
        --disable-pip-version-check --target "$deps/$2" --requirement "$scripts/$1"
}

# Makes FOLDER/cuda a toolkit's root, or that of NVIDIA's wheels.
find_cuda() {
    local toolkit=${CUDA_HOME-/usr/local/cuda} version=0
    if [[ -n $toolkit && -f $toolkit/include/cuda.h && -f $toolkit/include/cudaProfiler.h ]]; then
        version=$(awk '$1 == "#define" && $2 == "CUDA_VERSION" { print $3 + 0 }' \
            "$toolkit/include/cuda.h")
    fi
    if ((version < oldest_toolkit)); then
        install_wheels requirements-cuda.txt wheels
        toolkit=$(dirname "$(find "$deps/wheels/nvidia" -maxdepth 2 -name include)")
    fi
    ln -sfn "$(realpath "$toolkit")" "$deps/cuda"
}

install_debs() {
    ((EUID == 0)) || fail "as root, install: $*"
    echo "deps: installing $* with apt-get"
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install -y "$@" >/dev/null
}

# An X server and Mesa do not run from a private folder. Without them the GL tests are skipped.
find_gl() {
    local packages=(xvfb libgl1-mesa-dri libglx-mesa0 libegl-mesa0 libgl-dev libegl-dev)
    if has_header GL/glx.h && has_header EGL/egl.h && command -v Xvfb >/dev/null &&
        [[ $(PATH=$PATH:/sbin ldconfig -p) == *libEGL_mesa*  ]]; then
        return
    elif ((EUID == 0)) && command -v apt-get >/dev/null; then
        install_debs "${packages[@]}"
    else
        echo "deps: for the GL tests, install as root: ${packages[*]}"
    fi
}

mkdir -p "$deps"
missing=()
case $goal in
build)
    has_header uthash.h || missing+=(uthash-dev)
    has_header jansson.h || missing+=(libjansson-dev)
    ((${#missing[@]} == 0)) || unpack_debs "${missing[@]}"
    [[ -d $deps/python/pycparser ]] || install_wheels requirements-build.txt python
    find_cuda
    ;;
test)
    has_header cmocka.h || missing+=(libcmocka-dev libcmocka0)
    PATH=$PATH:$deps/root/usr/bin command -v bats >/dev/null || missing+=(bats)
    ((${#missing[@]} == 0)) || unpack_debs "${missing[@]}"
    find_gl
    ;;
fuzz)
    [[ -e $(clang -print-runtime-dir 2>/dev/null)/libclang_rt.fuzzer-$(uname -m).a ]] ||
        install_debs clang libclang-rt-dev
    ;;
lint)
    for tool in clang-format clang-tidy shellcheck; do
        command -v "$tool" >/dev/null || missing+=("$tool")
    done
    ((${#missing[@]} == 0)) || install_debs "${missing[@]}"
    install_wheels requirements-lint.txt python
    ;;
*) fail "unknown goal '$goal': expected build, test or lint" ;;
esac
