unit_tests += [
  {'name': 'audit-decoys', 'sources': files('test_decoys.c'), 'dependencies': [decoy]},
  {'name': 'audit-events', 'sources': files('test_events.c'), 'dependencies': [supervisor]},
]
