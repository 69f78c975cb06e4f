kvm_arch_sources = {
  'x86_64': files(
    'x86_64/boot.c',
    'x86_64/machine.c',
    'x86_64/mp_table.c',
    'x86_64/probe.c',
    'x86_64/state.c',
  ),
}

kvm_lib = static_library(
  'kvm',
  files('probe.c', 'template.c', 'vm.c') + kvm_arch_sources[arch],
  dependencies: base,
)
kvm = declare_dependency(link_with: kvm_lib, dependencies: virtio)
