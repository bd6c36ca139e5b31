"""`/validate/inquiries`: answers the plugin from the ledger, as far as its user may know."""

from quotatree.admission.inquiries.endpoint import CONNECTIONS, Inquiries

__all__ = ["CONNECTIONS", "Inquiries"]
