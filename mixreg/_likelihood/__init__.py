"""The likelihood on plain arrays: parameter layout, compiled passes and steps."""
