"""Runs goals and conversations on real workers while things break, and then checks that nothing was lost."""
