"""A sample project and a scripted model, to watch the loop without connecting a real one."""
