dunnock_floor(cpu dunnock_schedule)
