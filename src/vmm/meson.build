# scant-libvirt has these too.
vmm_shared_sources = files('qemu_@0@.c'.format(arch), 'qemu_devices.c', 'report.c')

helper_programs += {
  'name': 'scant-vmm',
  'sources': files('devices.c', 'folders.c', 'kvm.c', 'main.c', 'qemu.c', 'save.c') + vmm_shared_sources,
  'dependencies': [kvm, jail],
}
