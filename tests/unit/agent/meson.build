unit_tests += [
  {'name': 'filter', 'sources': files('test_filter.c'), 'dependencies': [terminal]},
  {'name': 'seat', 'sources': files('test_seat.c'), 'dependencies': [terminal]},
  {'name': 'written-plan', 'sources': files('test_written_plan.c'), 'dependencies': [plan]},
]
