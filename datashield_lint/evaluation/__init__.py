"""How well a basis tells harmful rows from harmless ones."""
