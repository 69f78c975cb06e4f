subdir('init/doors')

init = executable(
  'scant-init',
  files(
    'init/builtin.c',
    'init/builtin_copy.c',
    'init/builtin_files.c',
    'init/builtin_search.c',
    'init/channel.c',
    'init/disk.c',
    'init/exec.c',
    'init/launch.c',
    'init/lister.c',
    'init/main.c',
    'init/pressure.c',
    'init/pump.c',
    'init/system.c',
    'init/watch.c',
    'init/watch_calls.c',
    'init/watch_files.c',
    'init/watch_programs.c',
  ) + init_door_sources + base_plain_sources + parcel_sources,
  include_directories: includes,
  dependencies: threads,
  link_args: '-static',
  pie: false,
  override_options: ['b_sanitize=none'],
)

kernel_configuration = files('kernel/common.config', 'kernel/@0@.config'.format(arch))
