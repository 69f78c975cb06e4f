kvm_arch_sources = {
  'x86_64': files(
    'x86_64/boot.c',
    'x86_64/machine.c',
    'x86_64/mp_table.c',
    'x86_64/policy.c',
    'x86_64/probe.c',
    'x86_64/state.c',
  ),
  'arm64': files(
    'arm64/boot.c',
    'arm64/device_tree.c',
    'arm64/gic.c',
    'arm64/machine.c',
    'arm64/probe.c',
    'arm64/state.c',
  ),
}
# Debian's libfdt has no pkg-config file.
kvm_libraries = arch == 'arm64' ? [cc.find_library('fdt'), dependency('zlib')] : []

kvm_lib = static_library(
  'kvm',
  files('machine_state.c', 'memory_state.c', 'probe.c', 'vm.c') + kvm_arch_sources[arch],
  dependencies: [base] + kvm_libraries,
)
kvm = declare_dependency(link_with: kvm_lib, dependencies: [virtio, protocol])
