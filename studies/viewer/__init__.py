"""One person's results as PyVista meshes, and in 3D."""
