"""Finding the nodes that create error, as against those that only inherit it."""
