dunnock_floor(schedule dunnock_graph)
