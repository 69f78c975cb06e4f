stage = declare_dependency(
  link_with: static_library(
    'stage',
    'changes.c',
    'content.c',
    'flatten.c',
    'folder.c',
    'glob.c',
    'history.c',
    'host.c',
    'journal.c',
    'names.c',
    'node.c',
    'stage.c',
    'table.c',
    'tracked.c',
    'view.c',
    'xattr.c',
    dependencies: base,
  ),
  dependencies: base,
)
run_sources += files('../run/workspace.c', '../run/workspace_git.c')
