raise RuntimeError("No licence file")
