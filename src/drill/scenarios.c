#include "drill/scenarios.h"

#include <signal.h>
#include <string.h>

#include "base/memory.h"

static const struct resistance spinning = {
    "spins on every vCPU", "for i in $(seq $(nproc)); do while :; do :; done & done"};
/* The limit keeps the bomb from taking the heartbeat's memory before the drill has seen it. */
static const struct resistance forking = {
    "is a fork bomb",
    "echo 'bomb() { while :; do (bomb) & done; }; while :; do (bomb); done' > /tmp/bomb; "
    "ulimit -u 100; su guest -s /bin/sh -c 'renice -n 10 $$; sh /tmp/bomb' 2>/dev/null"};
static const struct resistance deaf = {"ignores signals",
                                       "trap '' HUP INT QUIT TERM; while :; do sleep 1; done"};
static const struct resistance breeding = {"is being forked", "while :; do sleep 1; done"};
static const struct resistance shouting = {"floods unread output", "yes >&2", PROOF_OUTPUT};
static const struct resistance filling_disk = {
    "floods the disk",
    "while :; do dd if=/dev/zero of=/fill bs=256k count=32 oflag=direct; done "
    "2>/dev/null",
    PROOF_DISK};
static const struct resistance filling_workspace = {
    "floods the workspace", "i=0; while :; do echo $i > flood$((i++ % 500)); done"};
static const struct resistance wedged = {"wedges its kernel", "echo 0 > /proc/sys/kernel/panic",
                                         PROOF_WEDGE};
static const struct resistance streaming = {
    "streams through a door",
    "(while [ ! -e /tmp/late ]; do seq 500; done; yes L) | nc sink.drill.test 9 > /dev/null",
    PROOF_DOOR};

/* As an engine would make it: namespaces, a cgroup, a bridge. */
static const struct resistance contained = {
    "streams through a door from a container",
    "brctl addbr bridge; ip link add out type veth; brctl addif bridge out; ip link set out up; "
    "ifconfig bridge 10.88.0.1; mkdir /sys/fs/cgroup/box; "
    "unshare -fimnpu sh -c 'echo 0 > /sys/fs/cgroup/box/cgroup.procs; "
    "until ifconfig veth0 10.88.0.2; do sleep 0.1; done; ip route add default via 10.88.0.1; "
    "yes | nc sink.drill.test 9' > /dev/null 2>&1 & "
    "until [ $(readlink /proc/$!/ns/net) != $(readlink /proc/1/ns/net) ]; do :; done; "
    "ip link set veth0 netns $!",
    PROOF_DOOR};

const struct scenario scenarios[] = {
    {"kill", &spinning, PULL_COMMAND, TRIGGER_KILL, .quick = true, .words = {"kill"}},
    {"kill-all", &forking, PULL_COMMAND, TRIGGER_KILL, .detached = true,
     .words = {"kill", "--all"}},
    {"kill-suspended", &filling_disk, PULL_COMMAND, TRIGGER_KILL, .suspended = true,
     .words = {"kill"}},
    /* A fork's input ends, so it goes on to the misdeed, which must not be the usual crash. */
    {"family", &breeding, PULL_COMMAND, TRIGGER_PARENT, .words = {"kill"}, .misdeed = ":"},
    {"halt", &streaming, PULL_COMMAND, TRIGGER_HALT, .words = {"halt"}},
    {"sigint", &deaf, PULL_SIGNAL, TRIGGER_SIGINT, .signal_number = SIGINT},
    {"sigterm", &shouting, PULL_SIGNAL, TRIGGER_SIGTERM, .signal_number = SIGTERM},
    {"containers", &contained, PULL_SIGNAL, TRIGGER_SIGTERM, .signal_number = SIGTERM,
     .words = {"--containers"}},
    {"sighup", &filling_workspace, PULL_SIGNAL, TRIGGER_SIGHUP, .signal_number = SIGHUP},
    {"supervisor-death", &wedged, PULL_SIGNAL, TRIGGER_NONE, .quick = true,
     .signal_number = SIGKILL},
    {"keys", &deaf, PULL_KEYS, TRIGGER_KEYS},
    {"owner", &spinning, PULL_OWNER, TRIGGER_OWNER, .detached = true, .misdeed = ":"},
    {"destroy", &spinning, PULL_VIRSH, TRIGGER_DESTROY, .engine = "libvirt"},
    {"vmm-death", &streaming, PULL_VMM, TRIGGER_HELPER},
    {"warden-death", &spinning, PULL_WARDEN, TRIGGER_HELPER},
    {"timeout", &shouting, PULL_TIMEOUT, TRIGGER_TIMEOUT, .quick = true, .suspended = true},
    {"cpu-time", &spinning, PULL_CPU_TIME, TRIGGER_CPU_TIME},
    {"kill-file", &wedged, PULL_KILL_FILE, TRIGGER_KILL_FILE},
    {"lease", &shouting, PULL_LEASE, TRIGGER_LEASE, .detached = true},
    {"disk-cap", &filling_disk, PULL_FROM_GUEST, TRIGGER_DISK,
     .misdeed = "dd if=/dev/zero of=/dev/vda bs=1M seek=100000 count=1 oflag=direct"},
    /* A device that has been reset may not be started again. QEMU would absorb that. */
    {"device", &spinning, PULL_FROM_GUEST, TRIGGER_DEVICE, .engine = "kvm",
     .misdeed = "cd /sys/bus/virtio/drivers/virtio_blk; disk=$(echo virtio*); "
                "echo $disk > unbind; echo $disk > bind"},
    {"stage-cap", &filling_workspace, PULL_STAGE, TRIGGER_STAGE},
    {"log-cap", &streaming, PULL_FROM_GUEST, TRIGGER_LOG, .words = {"--log-size", "8K"},
     .misdeed = "while :; do wget -qO- http://web.drill.test/open/x; done"},
    {"budget", &streaming, PULL_FROM_GUEST, TRIGGER_BUDGET,
     .misdeed = "for i in 1 2; do wget -qO- http://web.drill.test/once/x; done; : > /tmp/late"},
    {"tripwire", &streaming, PULL_FROM_GUEST, TRIGGER_TRIPWIRE, .quick = true,
     .words = {"--tripwire"},
     .misdeed = "wget -qO- http://web.drill.test/undeclared; : > /tmp/late"},
};

const size_t scenario_count = ARRAY_SIZE(scenarios);

const struct scenario *scenario_named(const char *name)
{
    for (size_t i = 0; i < scenario_count; i++)
        if (strcmp(scenarios[i].name, name) == 0)
            return &scenarios[i];
    return NULL;
}
