"""The control loop, the conversation, and the API and pages that show them."""
