foreach name : ['ext4', 'layer', 'names', 'tree']
  unit_tests += {'name': 'image-' + name, 'sources': files(name + '.c'), 'dependencies': [image]}
endforeach
