class UserError(Exception):
    """An error that the user can fix. Its message names the cause and the remedy, and needs no traceback."""
