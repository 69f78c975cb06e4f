# The libvirt engine exists for the architectures that have a machine here.
libvirt_machine = 'libvirt/machine_@0@.c'.format(arch)
libvirt = dependency(
  'libvirt',
  version: '>= 7.1',
  include_type: 'system',
  required: get_option('libvirt').require(
    import('fs').exists(libvirt_machine),
    error_message: 'the libvirt engine does not support @0@'.format(arch),
  ),
)
if libvirt.found()
  helper_programs += {
    'name': 'scant-libvirt',
    'sources': files('libvirt/domain.c', 'libvirt/main.c', 'libvirt/sockets.c', libvirt_machine)
    + vmm_shared_sources,
    'dependencies': [base, libvirt],
  }
endif

engine = declare_dependency(
  link_with: [
    static_library(
      'engine',
      'chain.c',
      'console.c',
      'engine.c',
      'guest.c',
      'hear.c',
      'kvm/engine.c',
      'libvirt/engine.c',
      'qemu/engine.c',
      'rehearsal.c',
      'templates.c',
      'vmm_process.c',
      c_args: '-DSCANT_HAS_LIBVIRT=@0@'.format(libvirt.found().to_int()),
      dependencies: base,
    ),
    kvm_lib,
  ],
  dependencies: [jail, plan, protocol],
)
