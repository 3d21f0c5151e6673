"""The work behind the commands, each as an experiment that a config can also describe."""
