gnutls = dependency('gnutls')

# The parts that do no input or output, which the unit tests link too.
door_core = declare_dependency(
  link_with: static_library(
    'door-core',
    'authority.c',
    'credential.c',
    'request.c',
    'scrub.c',
    'sinkhole.c',
    dependencies: [plan, gnutls],
  ),
  dependencies: [plan, decoy, gnutls, threads],
)

helper_programs += {
  'name': 'scant-door',
  'sources': files(
    'client.c',
    'control.c',
    'dial.c',
    'main.c',
    'raw.c',
    'server.c',
    'slots.c',
    'stream.c',
    'trust.c',
    'upstream.c',
  ),
  'dependencies': [
    door_core,
    jail,
    dependency('libcurl', version: '>= 7.84'),
    dependency('libmicrohttpd', version: '>= 0.9.75'),
  ],
}

door_run_sources = files(
  '../run/doors.c',
  '../run/doors_command.c',
  '../run/doors_events.c',
  '../run/doors_guest.c',
  '../run/doors_spawn.c',
  '../run/doors_tally.c',
)
run_sources += door_run_sources
run_sources += files('../cli/reach_files.c', '../cli/reach_print.c')
cli_commands += ['reach']
