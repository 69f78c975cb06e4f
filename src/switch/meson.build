kill_switch = declare_dependency(
  link_with: static_library(
    'switch',
    'halt.c',
    'marker.c',
    'switch.c',
    'switch_remote.c',
    'trigger.c',
    'warden.c',
    dependencies: base,
  ),
  dependencies: plan,
)
