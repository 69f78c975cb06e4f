# The part that needs only libc; the guest's init uses it too.
base_plain_sources = files('buffer.c', 'error.c', 'fd.c', 'file.c', 'loop.c', 'say.c', 'text.c', 'walk.c')

base_lib = static_library(
  'base',
  base_plain_sources,
  files('digest.c', 'json.c', 'message.c', 'options.c', 'paths.c', 'process.c', 'rlimit.c'),
  files('shared.c', 'thread.c'),
  c_args: '-DSCANT_LIBEXEC_FROM_BIN="../@0@"'.format(libexec_dir),
  include_directories: includes,
  dependencies: [cjson, nettle, threads],
)
base = declare_dependency(
  link_with: base_lib,
  include_directories: includes,
  dependencies: [cjson, nettle, threads],
)
