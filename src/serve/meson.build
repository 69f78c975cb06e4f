serve = declare_dependency(
  link_with: static_library(
    'serve',
    'keeper.c',
    'keeper_calls.c',
    'keeper_sandboxes.c',
    'keeper_table.c',
    'settings.c',
    dependencies: base,
  ),
  dependencies: [client, jail, plan],
)

front_dependencies = [protocol, dependency('libmicrohttpd'), dependency('zlib')]
front = declare_dependency(
  link_with: static_library(
    'front',
    'front.c',
    'front_files.c',
    'front_frames.c',
    'front_link.c',
    'front_ports.c',
    'front_processes.c',
    'front_pump.c',
    'front_reply.c',
    'front_sandboxes.c',
    dependencies: front_dependencies,
  ),
  dependencies: front_dependencies,
)
helper_programs += {'name': 'scant-serve', 'sources': files('front_main.c'), 'dependencies': [front, jail]}
