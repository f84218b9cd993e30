dunnock_floor(graph dunnock_core)
