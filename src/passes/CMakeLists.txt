dunnock_floor(passes dunnock_graph)
