decoy = declare_dependency(
  link_with: static_library('decoy', 'decoy.c', 'scan.c', dependencies: base),
  dependencies: base,
)
