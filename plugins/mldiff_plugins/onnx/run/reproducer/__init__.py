"""`--extract`: the smallest pair of models that shows a fault, with their inputs."""
