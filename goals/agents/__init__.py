"""The one loop that runs every agent. The agents themselves are in `goals.rounds` and `goals.conversation`."""
