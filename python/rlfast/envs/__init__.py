"""Environments: from what users pass to a task, and from a task to Gymnasium's interfaces."""
