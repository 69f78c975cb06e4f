builtin_images = []
builtin_image_inputs = []
