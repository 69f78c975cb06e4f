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

door_sources = files('client.c', 'control.c', 'dial.c', 'raw.c', 'server.c', 'slots.c', 'stream.c')
door_sources += files('trust.c', 'upstream.c')
door_dependencies = [
  door_core,
  jail,
  dependency('libcurl', version: '>= 7.84'),
  dependency('libmicrohttpd', version: '>= 0.9.75'),
]
helper_programs += {
  'name': 'scant-door',
  'sources': door_sources + files('main.c'),
  'dependencies': door_dependencies,
}
