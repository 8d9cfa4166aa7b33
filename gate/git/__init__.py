"""Git as a program: `running` is the one way to start it, and `remotes` is what talks to other machines."""
