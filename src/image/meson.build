# The part that finds finished images. It is light enough for the supervisor.
image_store_sources = files('interpreter.c', 'label.c', 'path.c', 'request.c', 'root.c', 'stamps.c', 'store.c')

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
    files('shims.c', 'tool_cache.c', 'tools.c'),
    # Container images
    files('bundle.c', 'intake.c', 'jailed.c', 'layer.c', 'oci.c'),
    files('credentials.c', 'http.c', 'pull.c', 'registry.c'),
    c_args: [
      '-DSCANT_ELF_MACHINE=' + architecture['elf'],
      '-DSCANT_OCI_ARCH="@0@"'.format(architecture['oci']),
    ],
    dependencies: image_libraries,
  ),
  dependencies: image_libraries,
)
helper_programs += {'name': 'scant-image', 'sources': files('main.c'), 'dependencies': [image]}

busybox = get_option('busybox')
if busybox == ''
  busybox = find_program('busybox.static', 'busybox').full_path()
endif
busybox = custom_target(output: 'busybox', input: busybox, command: ['cp', '@INPUT@', '@OUTPUT@'])
emulator = meson.is_cross_build() ? [find_program('exe_wrapper')] : []
applets = custom_target(
  output: 'applets',
  input: busybox,
  command: emulator + [busybox, '--list-full'],
  capture: true,
)
builtin_images = {'base': [busybox, applets], 'nothing': []}
