# The part that finds finished images. It is light enough for the supervisor.
image_store_sources = files('account.c', 'interpreter.c', 'label.c', 'path.c', 'request.c', 'root.c')
image_store_sources += files('stamps.c', 'store.c')

image_libraries = [jail, plan, uuid]
foreach name : ['ext2fs', 'com_err', 'libarchive', 'libcurl']
  image_libraries += dependency(name, include_type: 'system')
endforeach

image = declare_dependency(
  link_with: static_library(
    'image',
    image_store_sources,
    # Trees, and ext4
    files('ext4_folder.c', 'ext4_read.c', 'ext4_write.c', 'furnish.c', 'map.c', 'tree.c'),
    files('builtin.c', 'progress.c'),
    # The host's tools
    files('dpkg.c', 'elf_needs.c', 'host.c', 'installation.c', 'libraries.c', 'packages.c'),
    files('everyday.c', 'shims.c', 'tool_cache.c', 'tools.c'),
    # Container images
    files('bundle.c', 'intake.c', 'jailed.c', 'layer.c', 'oci.c'),
    files('credentials.c', 'http.c', 'pull.c', 'registry.c'),
    c_args: '-DSCANT_OCI_ARCH="@0@"'.format(architecture['oci']),
    dependencies: image_libraries,
  ),
  dependencies: image_libraries,
)
helper_programs += {'name': 'scant-image', 'sources': files('main.c'), 'dependencies': [image]}

busybox = get_option('busybox')
if busybox == ''
  busybox = find_program('busybox.static', 'busybox').full_path()
endif
boxes = {'busybox': {'input': busybox, 'command': ['cp', '@INPUT@', '@OUTPUT@']}}
if get_option('busybox_source') != ''
  boxes += {
    'busybox-extra': {
      'input': get_option('busybox_source'),
      'command': [find_program('../../tools/build-applets'), arch, '@INPUT@', '@OUTPUT@'],
      'depend_files': files('../../guest/applets.config'),
    },
  }
endif
emulator = meson.is_cross_build() ? [find_program('exe_wrapper')] : []
base_inputs = []
foreach name, how : boxes
  box = custom_target(output: name, kwargs: how)
  base_inputs += [
    box,
    custom_target(output: name + '.list', command: emulator + [box, '--list-full'], capture: true),
  ]
endforeach
builtin_images = {'base': base_inputs, 'nothing': []}
