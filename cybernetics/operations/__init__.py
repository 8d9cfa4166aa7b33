"""What the operator of a server needs: logs, and the move to PostgreSQL."""
