door_module_sources = files(
  'doors.c',
  'doors_command.c',
  'doors_events.c',
  'doors_guest.c',
  'doors_spawn.c',
  'doors_tally.c',
)
supervisor = declare_dependency(
  link_with: static_library(
    'supervisor',
    'channel.c',
    'command.c',
    'continuing.c',
    'copy.c',
    'ending.c',
    'events.c',
    'finish.c',
    'foreground.c',
    'lead.c',
    'relay.c',
    'requests.c',
    'seat.c',
    'server.c',
    'shares.c',
    'start.c',
    'tap.c',
    'wall_clock.c',
    'watching.c',
    'workspace.c',
    door_module_sources,
    image_store_sources,
    dependencies: [base, uuid],
  ),
  dependencies: [decoy, engine, fuse, protocol, terminal],
)

helper_programs += {
  'name': 'scant-supervisor',
  'sources': files('main.c'),
  'dependencies': supervisor,
}
