"""The pages of boards and goals."""
