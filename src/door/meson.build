run_sources += files('../run/doors.c')
