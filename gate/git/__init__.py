"""Git as a program: `running` starts it, `remotes` talks to other repositories, and `mirror` is our copy of one."""
