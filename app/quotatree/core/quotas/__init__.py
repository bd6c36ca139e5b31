"""Quotas as users write them: how they are read, checked and advised on."""
