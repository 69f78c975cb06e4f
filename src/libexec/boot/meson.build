custom_target(
  output: 'initramfs',
  input: init,
  command: [find_program('../../../tools/pack-init'), '@INPUT@', '@OUTPUT@'],
  env: {'STRIP': find_program('strip').full_path()},
  install: true,
  install_dir: libexec_dir / 'boot',
)

foreach part : get_option('modules') ? ['kernel', 'modules'] : ['kernel']
  custom_target(
    output: part,
    command: [
      find_program('../../../tools/build-kernel'),
      ['--arch', arch, get_option('kernel_source'), part, '@OUTPUT@'],
    ],
    depend_files: kernel_configuration,
    console: true,
    install: true,
    install_dir: libexec_dir / 'boot',
  )
endforeach

configure_file(
  input: '../../../guest/runtime',
  output: 'runtime',
  copy: true,
  install_dir: libexec_dir / 'boot',
)
