report_shared_sources = files('options.c', 'rules.c')

helper_programs += {
  'name': 'scant-report',
  'sources': report_shared_sources + files(
    'draft.c',
    'events.c',
    'files.c',
    'findings.c',
    'gate.c',
    'gather.c',
    'html.c',
    'main.c',
    'merge.c',
    'packages.c',
    'phases.c',
    'printed.c',
    'programs.c',
    'sarif.c',
    'sections.c',
    'text.c',
  ),
  'dependencies': review,
}
