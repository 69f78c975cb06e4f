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
