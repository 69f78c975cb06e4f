# What the scripts that build for, or emulate, an architecture share. They set `top` first.
# shellcheck shell=bash disable=SC2034,SC2154

cache=${SCANT_BUILD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/scant-build}
debian_keyring=/usr/share/keyrings/debian-archive-keyring.gpg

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
    build=$top/build sysroot='' suites=()
    if is_cross; then
        build=$top/build-$arch
        choose_sysroot
    fi
}

# choose_sysroot [SUITE...]: a folder of packages for $arch, from this distribution or from Debian's suites.
# shellcheck disable=SC2120
choose_sysroot() {
    local IFS=-
    suites=("$@")
    sysroot=${SCANT_SYSROOT:-$cache/sysroot-$arch${1:+-$*}-1}
}

# The mirror of Debian that this machine's apt uses. The status is 77 if it uses none.
debian_mirror() {
    # shellcheck disable=SC2016
    { echo "${SCANT_DEBIAN_MIRROR:-}" && apt-get indextargets --format '$(REPO_URI)' 'Label: Debian'; } |
        grep -m 1 . ||
        failure_status=77 die "apt uses no mirror of Debian. Set SCANT_DEBIAN_MIRROR to the address of one"
}

# foreign_apt apt-get|apt-cache ARG...: apt as the sysroot would have it, with no need of root.
foreign_apt() {
    local folder=$sysroot.apt sources=() mirror suite
    mkdir -p "$folder"/{lists,archives}/partial "$sysroot/var/lib/dpkg"
    : >>"$sysroot/var/lib/dpkg/status"
    if [ ${#suites[@]} -gt 0 ]; then
        sources=(-o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=-)
        if [ ! -f "$folder/sources.list" ]; then
            mirror=$(debian_mirror) || exit
            for suite in "${suites[@]}"; do
                printf "%s [signed-by=$debian_keyring] %s $suite main\n" deb "$mirror" deb-src "$mirror"
            done >"$folder/sources.list"
        fi
    fi
    "$1" -o "APT::Architecture=$debian_arch" -o "APT::Architectures=$debian_arch" "${sources[@]}" \
        -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder" -o Acquire::Languages=none \
        -o "Dir::State::status=$sysroot/var/lib/dpkg/status" -o Debug::NoLocking=true \
        -o "APT::Sandbox::User=$(id -un)" "${@:2}"
}

# read_lists DEBIAN_ARCH FILE...: the packages in lists such as those of tools/packages.
read_lists() {
    sed -e 's/#.*//' -e "s/ *\[$1\]//" -e '/\[/d' -e '/^ *$/d' "${@:2}"
}

# The packages of an emulated host that cannot have this machine's files. `test` adds the tests' own.
sysroot_packages() {
    local lists=$top/tools/packages
    read_lists "$debian_arch" "$lists"/*.build | sed 's/ .*//' | grep -e '-dev$'
    read_lists "$debian_arch" "$lists/rig.root" ${1:+"$lists/rig.root-$1"}
}

# The root in which busybox-static is. It conflicts with busybox, so beside that it is only unpacked.
busybox_root() (
    if ! is_cross && [[ $(dpkg-query -W -f '${db:Status-Abbrev}' busybox 2>/dev/null) == ?i* ]]; then
        "$top/tools/sysroot" "$arch" busybox-static || exit
        choose_sysroot
    fi
    echo "$sysroot"
)

busybox_source() {
    "$top/tools/fetch-source" busybox ||
        echo "${0##*/}: apt has no source of BusyBox, so the image base will lack nohup, flock and others" >&2
}

choose_arch "$(uname -m)"
