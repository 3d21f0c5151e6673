"""Where circuits run: one module for each kind of backend."""
