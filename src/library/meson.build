library_sources = files('changes.c', 'helper.c', 'process.c', 'vm.c')
library = declare_dependency(
  link_with: static_library('library', library_sources, 'linked.c', dependencies: base),
  dependencies: [run, control],
)

# The top folder builds it, so that it lies beside the program.
libscant_arguments = {
  'sources': library_sources + files('shared.c'),
  'c_args': [
    '-DSCANT_LIBEXEC="@0@"'.format(libexec_dir),
    '-DSCANT_LIBEXEC_INSTALLED="@0@"'.format(get_option('prefix') / libexec_dir),
  ],
  'link_args': ['-Wl,--wrap=say,--version-script=' + meson.current_source_dir() / 'scant.map'],
  'link_depends': files('scant.map'),
  'dependencies': [run, control],
  'version': meson.project_version(),
  'install': true,
}

helper_programs += {
  'name': 'scant-receive',
  'sources': files('receive.c'),
  'dependencies': [review, control],
}
