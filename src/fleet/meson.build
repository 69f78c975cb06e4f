fleet_option_sources = files('options.c')

helper_programs += {
  'name': 'scant-fleet',
  'sources': fleet_option_sources + report_shared_sources + files(
    'drill.c',
    'fetch.c',
    'fleet.c',
    'halt.c',
    'keep.c',
    'kube.c',
    'kube_inside.c',
    'kube_outside.c',
    'launch.c',
    'main.c',
    'needs.c',
    'objects.c',
    'ps.c',
    'result.c',
    'result_take.c',
    'serve.c',
    'status.c',
    'task.c',
    'tasks.c',
  ),
  'dependencies': [audit, drill, supervisor, dependency('libarchive'), dependency('libcurl')],
}
