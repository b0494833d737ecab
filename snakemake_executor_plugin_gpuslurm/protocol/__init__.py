"""The spool layout and the messages: all that the dispatcher and the workers share."""
