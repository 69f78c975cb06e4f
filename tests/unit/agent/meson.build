unit_tests += {'name': 'filter', 'sources': files('test_filter.c'), 'dependencies': [terminal]}
