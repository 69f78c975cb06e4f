helper_programs += {
  'name': 'scant-vmm',
  'sources': files('devices.c', 'kvm.c', 'main.c', 'qemu.c', 'qemu_@0@.c'.format(arch)),
  'dependencies': [kvm, jail],
}
