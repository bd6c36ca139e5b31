"""How each question is decided.

Each procedure settles whatever needs a wait first, and every wait starts its loop again. So the
pass that ends in a hold has no wait in it.
"""
