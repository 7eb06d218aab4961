"""The Python side of a dry run, and of the question of who holds a card's memory."""
