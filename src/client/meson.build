client_sources = files('changes.c', 'helper.c', 'process.c', 'snapshot.c', 'vm.c')
client = declare_dependency(
  link_with: static_library('client', client_sources, 'linked.c', 'resolved.c', dependencies: base),
  dependencies: [protocol],
)

# The top folder builds it, so that it lies beside the program.
libscant_arguments = {
  'sources': client_sources + files('shared.c'),
  'c_args': [
    '-DSCANT_LIBEXEC="@0@"'.format(libexec_dir),
    '-DSCANT_LIBEXEC_INSTALLED="@0@"'.format(get_option('prefix') / libexec_dir),
  ],
  'link_args': ['-Wl,--wrap=say,--version-script=' + meson.current_source_dir() / 'scant.map'],
  'link_depends': files('scant.map'),
  'dependencies': [protocol],
  'version': meson.project_version(),
  'install': true,
}
