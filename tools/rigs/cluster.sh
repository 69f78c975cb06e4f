#!/usr/bin/env bash
# The first process of tools/cluster's namespaces: starts Kubernetes, and then the command.
#
#   cluster.sh FOLDER CGROUP RUNTIME COMMAND [ARG...]
set -euo pipefail
[ $$ = 1 ] || { echo "this is started by tools/cluster" >&2 && exit 1; }
work=$1 group=$2 runtime=$3
shift 3
# Both are on this namespace's loopback. With no kube-proxy, the server listens on its Service's address.
server=10.255.0.1 node=10.255.1.1

# A kubelet would write these six, which are the whole machine's, unless they have its values.
protect_machine() {
    local setting mount parent
    mount --make-rprivate /
    mount --bind /proc/sys /proc/sys
    mount -o remount,bind,ro /proc/sys
    for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        [ -f "/proc/sys/${setting%=*}" ] || continue
        echo "${setting#*=}" >"$work/${setting//\//.}"
        mount --bind "$work/${setting//\//.}" "/proc/sys/${setting%=*}"
    done
    mkdir "$work/cgroup"
    while read -r mount parent; do
        mount --bind "$parent/$group" "$work/cgroup"
        umount --lazy "$mount"
        mount --move "$work/cgroup" "$mount"
    done <"$work/cgroups"
    if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
        mkdir /sys/fs/cgroup/init
        echo 0 >/sys/fs/cgroup/init/cgroup.procs
    fi
    # The tests' own guests still need dpkg's database.
    mkdir -p "$work"/{lib/dpkg,log,lib/kubelet/seccomp}
    mount --bind /var/lib/dpkg "$work/lib/dpkg"
    mount --rbind "$work/lib" /var/lib
    mount --bind "$work/log" /var/log
    echo 'nameserver 127.0.0.1' >"$work/resolv.conf"
    mount --bind "$work/resolv.conf" /etc/resolv.conf
    mount -t tmpfs tmpfs /run
    mount --make-rshared /
    ip link set lo up
    ip address add "$server/32" dev lo
    ip address add "$node/32" dev lo
}

start() {
    "$@" >"/var/log/$1.log" 2>&1 &
    echo $! >"/run/$1.pid"
}

await() {
    local end=$((SECONDS + 120))
    until "$@" >/dev/null 2>&1; do
        [ $SECONDS -lt $end ] || { tail -n 15 /var/log/*.log >&2 && echo "cluster: gave up on: $*" >&2 && exit 1; }
        sleep 0.3
    done
}

start_control_plane() {
    local token
    token=$(openssl rand -hex 16)
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=cluster -addext "subjectAltName=IP:$server" \
        -keyout /run/key.pem -out /run/cert.pem 2>/dev/null
    echo "$token,admin,admin,system:masters" >/run/tokens
    cat >"$KUBECONFIG" <<END
{"apiVersion": "v1", "kind": "Config", "current-context": "own",
 "clusters": [{"name": "own", "cluster": {"server": "https://$server", "certificate-authority": "/run/cert.pem"}}],
 "users": [{"name": "own", "user": {"token": "$token"}}],
 "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}]}
END
    start etcd --data-dir /run/etcd
    start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --{bind,advertise}-address=$server \
        --secure-port=443 --service-cluster-ip-range=${server%.*}.0/24 --endpoint-reconciler-type=none \
        --tls-cert-file=/run/cert.pem --tls-private-key-file=/run/key.pem --token-auth-file=/run/tokens \
        --service-account-{key,signing-key}-file=/run/key.pem --service-account-issuer=https://cluster.test \
        --authorization-mode=RBAC --kubelet-preferred-address-types=InternalIP
    await kubectl get --raw /readyz
    start kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
        --service-account-private-key-file=/run/key.pem --root-ca-file=/run/cert.pem \
        --flex-volume-plugin-dir=/run/plugins
    start kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
}

make_pause_image() {
    mkdir -p /run/pause
    printf '#include <unistd.h>\n#include <signal.h>\nint main(void) { signal(SIGTERM, _exit); pause(); }\n' |
        gcc -static -x c -o /run/pause/pause -
    tar -C /run/pause -cf /run/pause/layer.tar pause
    printf '{"architecture": "%s", "os": "linux", "config": {"Entrypoint": ["/pause"]},
        "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' "$(dpkg --print-architecture)" \
        "$(sha256sum </run/pause/layer.tar | cut -d' ' -f1)" >/run/pause/config.json
    echo '[{"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]' \
        >/run/pause/manifest.json
    tar -C /run/pause -c manifest.json config.json layer.tar
}

start_node() {
    mkdir /run/cni
    echo '{"cniVersion": "0.4.0", "name": "own", "type": "loopback"}' >/run/cni/own.conf
    cat >/run/containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "$runtime/usr/lib/cni", conf_dir = "/run/cni" }
END
    cat >/run/kubelet.json <<END
{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "cgroupDriver": "cgroupfs",
 "failCgroupV1": false, "failSwapOn": false, "oomScoreAdj": 0, "maxOpenFiles": $(ulimit -Hn),
 "protectKernelDefaults": true, "makeIPTablesUtilChains": false, "resolvConf": "",
 "imageGCHighThresholdPercent": 100, "evictionHard": {"nodefs.available": "0%"},
 "volumePluginDir": "/run/plugins", "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
 "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
 "authorization": {"mode": "AlwaysAllow"}}
END
    cp images/seccomp.json /var/lib/kubelet/seccomp/scant.json
    start containerd --config /run/containerd.toml
    await test -S /run/containerd/containerd.sock
    make_pause_image | ctr -n k8s.io images import - >/dev/null
    ctr -n k8s.io images import "$work/scant.tar" >/dev/null
}

export KUBECONFIG=/run/kubeconfig SCANT_CLUSTER=$work
protect_machine
start_node &
images=$!
start_control_plane
wait $images
start kubelet --config=/run/kubelet.json --kubeconfig="$KUBECONFIG" --hostname-override=node-1 --node-ip=$node
await kubectl wait --for=condition=Ready node/node-1
await kubectl get configmap kube-root-ca.crt
"$@"
