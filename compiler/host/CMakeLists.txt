diecast_folder(host diecast_backends)
