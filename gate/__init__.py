"""What an agent may do: the policy, the tools, the sandbox and the workspaces."""
