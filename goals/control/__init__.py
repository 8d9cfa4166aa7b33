"""The controller: pure functions from what was measured to what happens next. No database, no model."""
