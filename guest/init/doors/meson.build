init_door_sources = files('../doors.c', '../resolver.c')
