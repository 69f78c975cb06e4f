door_run_sources = files(
  'doors.c',
  'doors_command.c',
  'doors_events.c',
  'doors_guest.c',
  'doors_spawn.c',
  'doors_tally.c',
)
run_sources = door_run_sources + files(
  'agent.c',
  'command.c',
  'console.c',
  'copy.c',
  'events.c',
  'filter.c',
  'finish.c',
  'foreground.c',
  'outcome.c',
  'root.c',
  'server.c',
  'start.c',
  'streams.c',
  'switch.c',
  'switch_remote.c',
  'trigger.c',
  'warden.c',
  'watching.c',
  'workspace.c',
  'workspace_git.c',
)
run = declare_dependency(
  link_with: static_library(
    'run',
    run_sources + image_store_sources + review_option_sources,
    dependencies: [base, uuid],
  ),
  dependencies: [decoy, engine, fuse, record],
)
