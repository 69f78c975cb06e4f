# What is installed for people and for the system, beside the programs.
data_dir = get_option('datadir')

foreach output, how : {
  'scant.1': [['manual'], get_option('mandir') / 'man1'],
  'scant.bash': [['complete', 'bash'], data_dir / 'bash-completion/completions'],
  '_scant': [['complete', 'zsh'], data_dir / 'zsh/site-functions'],
  'scant.fish': [['complete', 'fish'], data_dir / 'fish/vendor_completions.d'],
}
  custom_target(
    output: output,
    command: [scant, how[0]],
    capture: true,
    install: true,
    install_dir: how[1],
  )
endforeach

configure_file(
  input: 'apparmor-profile.in',
  output: 'apparmor-profile',
  configuration: {
    'BIN': get_option('prefix') / get_option('bindir'),
    'LIBEXEC': get_option('prefix') / libexec_dir,
  },
  install_dir: data_dir / 'scant',
)

configure_file(
  input: 'scant-serve.service.in',
  output: 'scant-serve.service',
  configuration: {'BIN': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/user',
)

install_subdir('../../../images', install_dir: data_dir / 'scant')
install_subdir('../../../docs', install_dir: data_dir / 'doc/scant', strip_directory: true)
install_data('copyright', install_dir: data_dir / 'doc/scant')
install_subdir('../../../guest/kernel', install_dir: data_dir / 'scant')
