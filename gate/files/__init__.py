"""A workspace's files as people read them and bring them in. Nothing here follows a link."""
