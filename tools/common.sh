# What the scripts that build for, or emulate, an architecture share. They set `top` first.
# shellcheck shell=bash disable=SC2034,SC2154

cache=${SCANT_BUILD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/scant-build}

die() {
    echo "${0##*/}: $*" >&2
    exit "${failure_status:-1}"
}

is_cross() {
    [ "$machine" != "$(uname -m)" ]
}

# Sets the architecture's three names: scant's and Linux's, uname's and QEMU's, and Debian's. Also
# sets where its build is, and where its system's files are.
choose_arch() {
    case $1 in
    x86_64 | amd64) arch=x86_64 machine=x86_64 debian_arch=amd64 ;;
    arm64 | aarch64) arch=arm64 machine=aarch64 debian_arch=arm64 ;;
    *) die "scant runs on x86_64 and arm64, and not on \"$1\"" ;;
    esac
    build=$top/build sysroot=''
    ! is_cross || build=$top/build-$arch sysroot=$cache/sysroot-$arch-1
    apt_folder=$sysroot.apt
}

# foreign_apt apt-get|apt-cache ARG...: apt as the sysroot would have it, with no need of root.
foreign_apt() {
    mkdir -p "$apt_folder"/{lists,archives}/partial
    "$1" -o "APT::Architecture=$debian_arch" -o "APT::Architectures=$debian_arch" \
        -o "Dir::State::Lists=$apt_folder/lists" -o "Dir::Cache=$apt_folder" \
        -o "Dir::State::status=$sysroot/var/lib/dpkg/status" -o Debug::NoLocking=true \
        -o "APT::Sandbox::User=$(id -un)" "${@:2}"
}

choose_arch "$(uname -m)"
