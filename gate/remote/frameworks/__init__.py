"""The frameworks that `nace-review run` gates. Each module has an `install(runs)`."""
