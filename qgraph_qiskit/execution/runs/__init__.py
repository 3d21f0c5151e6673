"""A run: its jobs, its budget, and the store that never loses or repeats one."""
