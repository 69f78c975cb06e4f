# The Intel host: Bochs, which shares no files. It boots from a CD, and has three disks: the system,
# a copy of the project and the current directory, and an archive of what comes back. Part of tools/rig.
# shellcheck shell=bash disable=SC2034,SC2154

memory=${memory:-2048} model=${model:-corei7_haswell_4770}
flavours='cloud-amd64|generic'
modules=(kvm-intel ata_piix sd_mod ext4)
# With posted interrupts, Bochs now and then interrupts a guest that has interrupts off, which deadlocks it.
kvm_options=enable_apicv=0
PATH=$PATH:/usr/sbin
[ "$cpus" = 1 ] || die "the Intel host has one CPU"

write_mounts() {
    cat <<'END'
/busybox mkdir -p /dev /system
/busybox mount -t devtmpfs dev /dev
until [ -e /dev/sdc ] && system=$(/busybox findfs LABEL=system) && share=$(/busybox findfs LABEL=share)
do /busybox sleep 0.05; done
/busybox mount -t ext4 -o ro $system /system
/busybox mount -t ext4 -o noatime,noinit_itable $share /share
END
    write_own_root /system
}

write_ports() {
    cat <<END
out_port=/dev/ttyS0 err_port=/dev/ttyS1
for port in \$out_port \$err_port; do \$box stty -F \$port raw 115200; done
: >$(printf %q "$work/began")
END
}

# Images that the tests built belong to that host's packages, so they stay there.
write_ending() {
    cat <<END
cd $(printf %q "$PWD")
\$box cp $(printf %q "$work/status") .${work##*/}
find . -path ./build/test-cache -prune -o ! -type d ! -type s -cnewer $(printf %q "$work/began") -print |
    tar -c -T - -f /dev/\$(\$box ls /sys/bus/scsi/devices/1:0:0:0/block)
\$box sync
\$box poweroff -f
END
}

# make_disk FILE LABEL FOLDER SPARE_MIB. Bochs wants whole cylinders of 16 heads and 63 sectors.
make_disk() {
    local mebibytes=$(($(du -sm "$3" | cut -f 1) * 5 / 4 + $4))
    truncate -s "$(((mebibytes / 63 + 1) * 63))M" "$1"
    mke2fs -q -t ext4 -b 4096 -O ^has_journal,^metadata_csum -E root_owner=0:0 -L "$2" -d "$3" "$1"
}

make_system_disk() {
    local packages
    mapfile -t packages < <(sysroot_packages test)
    "$top/tools/sysroot" x86_64 "${packages[@]}"
    choose_sysroot
    system_disk=$sysroot.disk
    [ "$system_disk" -nt "$sysroot/var/lib/dpkg/asked" ] && return
    make_disk "$system_disk.$$" system "$sysroot" 64
    mv "$system_disk.$$" "$system_disk"
}

# share_copy FOLDER TAR_OPTION... Other jobs may be at work in the folder, for which tar's status is 1.
share_copy() {
    { tar -C "$1" -c --warning=no-file-changed --warning=no-file-removed "${@:2}" . || [ $? = 1 ]; } |
        tar -C "$work/share/$1" -x
}

make_shared_disk() {
    mkdir -p "$work/share/"{tmp,"$top","$PWD"}
    chmod 1777 "$work/share/tmp"
    share_copy "$top" --exclude=./.git --exclude='./build-*' --exclude='./build/*.p' --exclude='*.a' \
        --exclude=./build/{test-cache,results,pycache}
    mkdir -p "$work/share/$build/results"
    [[ $PWD/ == "$top"/* ]] || share_copy "$PWD" --exclude='scant-rig.*'
    cp --parents "$work/job" "$work/initramfs/busybox" "$work/share"
    make_disk "$work/share.disk" share "$work/share" 4096
    rm -rf "$work/share"
}

make_cd() {
    mkdir "$work/cd"
    cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 "$host/kernel" "$work/cd"
    cp "$work/initramfs.cpio" "$work/cd/initrd"
    # Bochs says that fast strings are off, and Linux 6.1's memmove is wrong if they are and FSRM is not.
    # Nor can it return from the firmware's interrupt to five levels of page tables.
    echo "default kernel initrd=initrd console=ttyS2,115200 quiet panic=-1 reboot=t mitigations=off" \
        "nokaslr clearcpuid=fsrm no5lvl cryptomgr.notests" >"$work/cd/isolinux.cfg"
    xorriso -as mkisofs -quiet -o "$work/cd.iso" -b isolinux.bin -no-emul-boot -boot-load-size 4 \
        -boot-info-table "$work/cd" 2>"$work/emulator.log"
}

# The clock counts instructions, a thousand million to the second, and idle time passes at once.
write_settings() {
    cat <<END
memory: guest=$memory, host=$((memory < 2048 ? memory : 2048))
cpu: model=$model, ips=1000000000, reset_on_triple_fault=0, ignore_bad_msrs=1
clock: sync=none, time0=utc
romimage: file=$bochs/BIOS-bochs-latest, options=fastboot
vgaromimage: file=$bochs/vgabios.bin
ata0-master: type=disk, path=system.disk, mode=volatile
ata0-slave: type=disk, path=share.disk
ata1-master: type=disk, path=back.disk
ata1-slave: type=cdrom, path=cd.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=out
com2: enabled=1, mode=file, dev=err
com3: enabled=1, mode=file, dev=console
display_library: nogui
panic: action=fatal
error: action=ignore
info: action=ignore
END
}

run_host() {
    bochs=$("$top/tools/build-bochs")
    make_system_disk
    ln -s "$system_disk" "$work/system.disk"
    make_shared_disk
    truncate -s $((63 * 32))M "$work/back.disk"
    make_cd
    write_settings >"$work/settings"
    env -C "$work" setpriv --pdeathsig KILL "$bochs/bochs" -q -f settings </dev/null >>"$work/emulator.log" 2>&1 &
    children+=($!)
    wait $! || true
    tar -x -f "$work/back.disk" --no-same-owner --touch
    [ ! -f ".${work##*/}" ] || mv ".${work##*/}" "$work/status"
}
