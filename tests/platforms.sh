#!/usr/bin/env bash
# Runs the library's Rust tests under valgrind and on emulated processors, from x86-64 Linux.
#
#   tests/platforms.sh [valgrind] [nehalem] [aarch64] [-- arguments for the tests]
#
# With no platform named it runs all three, which need these on the PATH:
#   valgrind  valgrind
#   nehalem   qemu-x86_64, for an x86 without AVX (Debian: qemu-user)
#   aarch64   qemu-aarch64 and aarch64-linux-gnu-gcc (Debian: qemu-user, gcc-aarch64-linux-gnu),
#             and `rustup target add aarch64-unknown-linux-gnu`
#
# BART's statistical tests are slow here, and are left out unless ALL=1.
set -euo pipefail
cd "$(dirname "$0")/.."

platforms=()
while (($#)) && [[ $1 != -- ]]; do
    platforms+=("$1")
    shift
done
(($# == 0)) || shift
((${#platforms[@]})) || platforms=(valgrind nehalem aarch64)
arguments=("$@")
if [[ ${ALL:-} != 1 ]]; then
    for slow in calibration exact::{grow,change,swap,shift,regroup,the_dirichlet,without_data}; do
        arguments+=(--skip "bart::tests::$slow")
    done
fi

need() {
    command -v "$1" >/dev/null || { echo "$1 is not on the PATH: see the top of $0." >&2 && exit 2; }
}

# Takes the command that runs the test binary, then further options for cargo.
run() {
    local runner=$1
    shift
    need "${runner%% *}"
    cargo test --locked --lib --config "target.'cfg(all())'.runner = '$runner'" "$@" -- "${arguments[@]}"
}

for platform in "${platforms[@]}"; do
    echo "== $platform"
    case $platform in
    valgrind)
        # Without fair scheduling, a thread that spins can starve the one that it waits for.
        run "valgrind --quiet --error-exitcode=1 --fair-sched=yes --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite"
        ;;
    nehalem)
        run "qemu-x86_64 -cpu Nehalem"
        ;;
    aarch64)
        need aarch64-linux-gnu-gcc
        libraries=$(dirname "$(aarch64-linux-gnu-gcc -print-file-name=libc.so.6)")
        CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc QEMU_LD_PREFIX=${QEMU_LD_PREFIX:-$libraries/..} \
            run "qemu-aarch64 -cpu neoverse-n1" --target aarch64-unknown-linux-gnu
        ;;
    *)
        echo "There is no platform '$platform': choose valgrind, nehalem or aarch64." >&2
        exit 2
        ;;
    esac
done
