if arch == 'x86_64'
  executable('floor', 'floor.c')
endif
