"""What a check shows beyond its exit code. Nothing here knows of rounds or the database."""
