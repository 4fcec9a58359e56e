diecast_folder(cpu diecast_backend)
