terminal = declare_dependency(
  link_with: static_library(
    'terminal',
    'filter.c',
    'keys.c',
    'notice.c',
    'screen.c',
    'stand_in.c',
    'streams.c',
    'table.c',
    dependencies: base,
  ),
  dependencies: record,
)
