"""From numeric designs to the best optimum: conditioning, starts, climbing and the search."""
