engine = declare_dependency(
  link_with: [
    static_library('engine', 'choose.c', 'guest.c', 'templates.c', dependencies: base),
    kvm_lib,
  ],
  dependencies: [jail, plan],
)
