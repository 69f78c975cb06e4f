compile_filters = executable(
  'compile-filters',
  'compile.c',
  'role_door.c',
  'role_image.c',
  'role_qemu.c',
  'role_review.c',
  'role_serve.c',
  'role_vmm.c',
  'rules_common.c',
  'rules_kvm_@0@.c'.format(arch),
  'rules_workspace.c',
  include_directories: includes,
  dependencies: dependency('libseccomp'),
)
filters = custom_target(output: 'filters.c', command: compile_filters, capture: true)

jail = declare_dependency(
  link_with: static_library(
    'jail',
    'advice.c',
    'cgroup.c',
    'enter.c',
    'landlock.c',
    'spawn.c',
    filters,
    dependencies: base,
  ),
  dependencies: base,
)
