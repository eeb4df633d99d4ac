"""The calls behind the commands.

Each checks its paths and reads its table before it imports torch, so a typing mistake is told at once.
"""
