# The AMD and arm64 hosts: QEMU, with this machine's files shared by virtio-fs. Part of tools/rig.
# shellcheck shell=bash disable=SC2034,SC2154

memory=${memory:-6144}
modules=(virtio_pci virtio_console virtiofs)
if [ "$arch" = x86_64 ]; then
    flavours='cloud-amd64|generic'
    modules+=(kvm-amd)
    # QEMU 7.2 does not tell KVM of a guest's XSETBV, so the guest turns AVX off. Programs that ask
    # CPUID alone would still use AVX2.
    board=q35 model=${model:-max,-avx2}
    arguments='console=ttyS0 tsc=reliable no_timer_check unknown_nmi_panic'
else
    case $pages in
    4) flavours='cloud-arm64|generic' ;;
    16) flavours=arm64-16k ;;
    *) die "Debian has kernels with pages of 4 and 16 KiB, and not of $pages" ;;
    esac
    board=virt,virtualization=on,gic-version=$gic model=${model:-neoverse-n1}
    arguments=console=ttyAMA0
fi

write_mounts() {
    if is_cross; then
        echo '/busybox mount -t virtiofs -o noatime root /share'
        write_own_root "/share$(realpath "$sysroot")"
    else
        echo '/busybox mount -t virtiofs -o noatime root /new'
    fi
}

# The third port has the pulse. virtiofsd holds a descriptor for each file that the host remembers,
# so the host forgets them before those run out.
write_ports() {
    cat <<END
until [ -e /dev/vport*p3 ]; do \$box sleep 0.05; done
while read -rN 8; do
    echo >$(printf %q "$work/alive")
    read -r files _ </sys/kernel/slab/fuse_inode/objects
    ((files < $(ulimit -Hn) / 2)) || echo 3 >/proc/sys/vm/drop_caches
done </dev/vport*p3 &
out_port=/dev/vport*p1 err_port=/dev/vport*p2
END
}

write_ending() {
    cat <<'END'
$box sync
$box reboot -f
END
}

share_root() {
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(unshare --user --map-root-user)
    if [ -x /usr/libexec/virtiofsd ]; then
        setpriv --pdeathsig KILL /usr/libexec/virtiofsd --socket-path "$work/fs" --shared-dir / \
            --sandbox none --cache always >"$work/virtiofsd.log" 2>&1 &
    else
        # It insists on a pid file under /var/run.
        # shellcheck disable=SC2016
        "${as_root[@]}" unshare --mount setpriv --pdeathsig KILL sh -c \
            'mount -t tmpfs run /run && exec /usr/lib/qemu/virtiofsd "$@"' sh \
            --socket-path="$work/fs" -o source=/,sandbox=chroot,cache=always,xattr,flock \
            >"$work/virtiofsd.log" 2>&1 &
    fi
    local sharer=$!
    children+=("$sharer")
    until [ -S "$work/fs" ]; do
        kill -0 "$sharer" 2>/dev/null || die "virtiofsd failed: $(tail -n 1 "$work/virtiofsd.log")"
        sleep 0.02
    done
}

# pulse EMULATOR_PID
# Now and then QEMU 7.2 fails to deliver a timer's interrupt to a host that runs guests. That host
# then sleeps until another interrupt comes, so this sees to it that one does. The host answers through
# its shared files, and one that stops answering is ended. The NMI has its kernel say where it was.
pulse() {
    local beats_left=$((4 * (patience + 120)))
    while ((beats_left-- > 0)); do
        echo || return
        sleep 0.25
        if [ -s "$work/alive" ]; then
            : >"$work/alive"
            beats_left=$((4 * patience))
        fi
    done >"$work/pulse" 2>/dev/null
    echo "it gave no sign of life for $patience s" >>"$work/emulator.log"
    echo nmi 1<>"$work/monitor.in"
    sleep 3
    kill -9 "$1" 2>/dev/null
}

run_host() {
    share_root
    mkfifo "$work/pulse" "$work"/monitor.{in,out}
    setpriv --pdeathsig KILL "qemu-system-$machine" -machine "$board,memory-backend=ram" -accel tcg \
        -cpu "$model" -smp "$cpus" -m "$memory" \
        -object "memory-backend-memfd,id=ram,size=${memory}M,share=on" \
        -nodefaults -no-user-config -display none -no-reboot -serial "file:$work/console" \
        -monitor "pipe:$work/monitor" \
        -chardev "file,id=out,path=$work/out" -chardev "file,id=err,path=$work/err" \
        -device virtio-serial-pci -device virtserialport,chardev=out,nr=1 \
        -device virtserialport,chardev=err,nr=2 \
        -chardev "pipe,id=pulse,path=$work/pulse" -device virtserialport,chardev=pulse,nr=3 \
        -chardev "socket,id=fs,path=$work/fs" \
        -device vhost-user-fs-pci,chardev=fs,tag=root,queue-size=1024 \
        -kernel "$host/kernel" -initrd "$work/initramfs.cpio" \
        -append "$arguments quiet panic=-1 oops=panic hung_task_panic=1 mitigations=off" \
        </dev/null >>"$work/emulator.log" 2>&1 &
    local emulator=$!
    pulse "$emulator" &
    children+=("$emulator" $!)
    wait "$emulator" 2>/dev/null || true
}
