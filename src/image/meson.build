# The part that finds finished images. It is light enough for the supervisor.
image_store_sources = files('label.c', 'request.c', 'stamps.c', 'store.c')
run_sources += image_store_sources + files('../run/root.c')

image_libraries = [
  uuid,
  dependency('ext2fs', include_type: 'system'),
  dependency('com_err', include_type: 'system'),
]
image = declare_dependency(
  link_with: static_library(
    'image',
    image_store_sources,
    'builtin.c',
    'dpkg.c',
    'elf_needs.c',
    'ext4_folder.c',
    'ext4_read.c',
    'ext4_write.c',
    'furnish.c',
    'host.c',
    'installation.c',
    'libraries.c',
    'map.c',
    'packages.c',
    'progress.c',
    'shims.c',
    'tool_cache.c',
    'tools.c',
    'tree.c',
    dependencies: [jail] + image_libraries,
  ),
  dependencies: [jail] + image_libraries,
)
helper_programs += {'name': 'scant-image', 'sources': files('main.c'), 'dependencies': [image]}

busybox = find_program('busybox.static', 'busybox')
builtin_images = {'base': [busybox.full_path()], 'nothing': []}
