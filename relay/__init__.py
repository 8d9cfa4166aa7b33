"""What has to reach a person: approvals and webhooks."""
