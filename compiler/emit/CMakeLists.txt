diecast_folder(emit diecast_weights)
