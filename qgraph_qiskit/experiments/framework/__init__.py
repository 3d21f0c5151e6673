"""What every experiment stands on: the shared tables of a config, and loading and running one."""
