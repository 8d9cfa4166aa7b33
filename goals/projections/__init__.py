"""The one state, as the API, the agents, the terminal and the pages read it. Nothing here writes."""
