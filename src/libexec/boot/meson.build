custom_target(
  output: 'initramfs',
  input: init,
  command: [find_program('../../../tools/pack-init'), '@INPUT@', '@OUTPUT@'],
  env: {'STRIP': find_program('strip').full_path()},
  install: true,
  install_dir: libexec_dir / 'boot',
)

custom_target(
  output: 'kernel',
  command: [
    find_program('../../../tools/build-kernel'),
    ['--arch', arch, get_option('kernel_source'), '@OUTPUT@'],
  ],
  depend_files: kernel_configuration,
  console: true,
  install: true,
  install_dir: libexec_dir / 'boot',
)
