terminal = declare_dependency(
  link_with: static_library(
    'terminal',
    'filter.c',
    'streams.c',
    dependencies: base,
  ),
  dependencies: [base, decoy],
)
