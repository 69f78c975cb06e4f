# Fetches an emulated host's kernel and modules into $host. Part of tools/rig.
# shellcheck shell=bash disable=SC2154

# Between them, these hold 6.1, 6.12 and the newest.
kernel_suites=(bookworm trixie trixie-backports sid)

kernel_apt() {
    if [ -n "$sysroot" ]; then foreign_apt "$@"; else "$@"; fi
}

# Copies a module after those that it needs, numbered in the order of loading. Some are built in.
add_module() {
    local found plain=$work/$1.module needed
    found=$(find "$work/unpacked" -name "${1//[-_]/[-_]}.ko*" -print -quit)
    case $found in
    '') return ;;
    *.xz) xz -dc "$found" ;;
    *.zst) zstd -qdc "$found" ;;
    *) cat "$found" ;;
    esac >"$plain"
    rm "$found"
    for needed in $(tr '\0' '\n' <"$plain" | sed -n 's/^depends=//p' | tr , ' '); do
        add_module "$needed"
    done
    mv "$plain" "$work/host/$((++module_number))-$1.ko"
}

fetch_host_kernel() {
    local series='[0-9]+\.[0-9]+' package parts module module_number=100
    if [ -n "$kernel" ]; then
        [ "$kernel" = newest ] || series=${kernel/./\\.}
        choose_sysroot "${kernel_suites[@]}"
        debian_mirror >/dev/null
        foreign_apt apt-get -qq update || echo "rig: going on with the lists that could be fetched" >&2
    fi
    package=$(kernel_apt apt-cache pkgnames linux-image- |
        grep -E -- "^linux-image-${series}[.+].*-($flavours)\$" | sort -V | tail -n 1) ||
        die "apt offers no kernel${kernel:+ $kernel} for the emulated host. Run: sudo apt-get update"
    # Ubuntu and the newer Debians pack a kernel in several parts.
    mapfile -t parts < <(kernel_apt apt-cache pkgnames linux- |
        grep -xF -f <(printf '%s\n' linux-{image,binary,modules,modules-extra}"${package#linux-image}"))
    echo "rig: fetching $package, once" >&2
    cd "$work" || exit
    kernel_apt apt-get download "${parts[@]}" >fetch.log 2>&1 ||
        die "cannot fetch $package: $(tail -n 1 fetch.log)"
    for archive in ./*.deb; do dpkg -x "$archive" unpacked; done
    mkdir host
    cp "$(find unpacked -type f -name 'vmlinuz*' -print -quit)" host/kernel
    for module in "${modules[@]}"; do add_module "$module"; done
    rm -r unpacked ./*.deb
    mv -T host "$host" 2>/dev/null || [ -d "$host" ]
}
